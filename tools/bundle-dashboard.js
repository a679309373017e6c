// Bundles the dashboard's browser code into a module, so that its server reads no file at run time
// and works alike from the ESM build, the CommonJS build, Jest and an app's own bundle.
import { readFileSync, writeFileSync } from 'node:fs';
import { basename, extname } from 'node:path';
import { buildSync } from 'esbuild';

const FOLDER = 'libs/redis-messaging/src/dashboard';
const TYPES = { '.js': 'text/javascript', '.css': 'text/css', '.svg': 'image/svg+xml' };
const LICENCE = readFileSync('node_modules/preact/LICENSE', 'utf8');

const { outputFiles } = buildSync({
  entryPoints: [
    { in: `${FOLDER}/browser/main.tsx`, out: 'app' },
    { in: `${FOLDER}/browser/styles/app.css`, out: 'app' },
    { in: `${FOLDER}/browser/icon.svg`, out: 'icon' },
  ],
  loader: { '.svg': 'copy' },
  bundle: true,
  banner: { js: `/*! This bundle includes Preact.\n\n${LICENCE}*/` },
  target: 'es2023',
  outdir: 'assets',
  write: false,
});

const assets = outputFiles.map(({ path, text }) => [
  basename(path),
  { type: TYPES[extname(path)], text },
]);
writeFileSync(
  `${FOLDER}/assets.generated.ts`,
  `// Written by tools/bundle-dashboard.js from browser/. Don't edit it.
export const ASSETS: ReadonlyMap<string, { type: string; text: string }> = new Map(${JSON.stringify(assets)});
`,
);
