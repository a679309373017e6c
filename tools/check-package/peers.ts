import { readFileSync } from 'node:fs';

/** Each is a folder with an app's `package.json`. */
export const FLAVOURS = ['nest-11', 'nest-12'] as const;
export type Flavour = (typeof FLAVOURS)[number];

/** What to install of each package: a version or a range. */
export type Versions = Readonly<Record<string, string>>;

const { peerDependencies } = JSON.parse(readFileSync('package.json', 'utf8')) as {
  peerDependencies: Versions;
};

/** The part of each peer range that this flavour tests, of which npm installs the newest version. */
export function newestPeers(flavour: Flavour): Versions {
  return peersFor(flavour, (lowest) => `^${lowest}`);
}

/** The lowest version of those same parts. */
export function lowestPeers(flavour: Flavour): Versions {
  return peersFor(flavour, (lowest) => lowest);
}

/** Of a range with two parts, Nest 11 gets the first and Nest 12 the second, so each part is tested. */
function peersFor(flavour: Flavour, specify: (lowest: string) => string): Versions {
  const peers = Object.fromEntries(
    Object.entries(peerDependencies).map(([name, range]) => {
      const parts = lowestOfEachPart(name, range);
      return [name, specify(parts[FLAVOURS.indexOf(flavour)] ?? parts[0]!)];
    }),
  );
  const core = peers['@nestjs/core']!;
  return { ...peers, '@nestjs/platform-express': core, '@nestjs/testing': core };
}

function lowestOfEachPart(name: string, range: string): string[] {
  const parts = range.split(' || ');
  if (parts.length <= FLAVOURS.length && parts.every((part) => /^\^\d+\.\d+\.\d+$/.test(part)))
    return parts.map((part) => part.slice(1));
  throw new Error(
    `The peer range of ${name}, "${range}", must be ^x.y.z, or one such part for each of ${FLAVOURS.join(' and ')}.`,
  );
}
