import { generateKeyPairSync, randomBytes, sign, X509Certificate } from 'node:crypto';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Scenario } from './scenario.js';

export interface Certificate {
  readonly cert: Buffer;
  readonly key: Buffer;
  readonly certFile: string;
  readonly keyFile: string;
}

const DAY_MS = 86_400_000;
const TAG = {
  integer: 0x02,
  bitString: 0x03,
  octetString: 0x04,
  oid: 0x06,
  utf8: 0x0c,
  utcTime: 0x17,
  sequence: 0x30,
  set: 0x31,
  dnsName: 0x82,
  ipAddress: 0x87,
  version: 0xa0,
  extensions: 0xa3,
};
const OID = {
  commonName: '550403',
  subjectAltName: '551d11',
  basicConstraints: '551d13',
  ecdsaWithSha256: '2a8648ce3d040302',
};
const TRUE = Buffer.from('0101ff', 'hex');

/**
 * A certificate that is its own authority, for a name such as `DNS:localhost` or `IP:127.0.0.1`.
 * It is encoded here, since Node can't make one and a new machine may have no `openssl`.
 */
export async function certificateFor(t: Scenario, name: string): Promise<Certificate> {
  const { publicKey, privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
  const algorithm = sequence(oid('ecdsaWithSha256'));
  // An authority is looked up by its subject, so no two may share one.
  const commonName = der('utf8', randomBytes(8).toString('hex'));
  const subject = sequence(der('set', sequence(oid('commonName'), commonName)));
  const extensions = sequence(
    sequence(oid('basicConstraints'), TRUE, der('octetString', sequence(TRUE))),
    sequence(oid('subjectAltName'), der('octetString', sequence(altName(name)))),
  );
  const body = sequence(
    der('version', der('integer', [2])),
    der('integer', [1], randomBytes(8)),
    algorithm,
    subject,
    sequence(timeIn(-DAY_MS), timeIn(DAY_MS)),
    subject,
    publicKey.export({ type: 'spki', format: 'der' }),
    der('extensions', extensions),
  );
  const signature = der('bitString', [0], sign('sha256', body, privateKey));
  const cert = Buffer.from(new X509Certificate(sequence(body, algorithm, signature)).toString());
  const key = Buffer.from(privateKey.export({ type: 'pkcs8', format: 'pem' }));

  const dir = await mkdtemp(join(tmpdir(), 'tls-'));
  t.defer(() => rm(dir, { recursive: true }));
  const [certFile, keyFile] = [join(dir, 'cert.pem'), join(dir, 'key.pem')];
  await Promise.all([writeFile(certFile, cert), writeFile(keyFile, key)]);
  return { cert, key, certFile, keyFile };
}

function altName(name: string): Buffer {
  const [kind, value] = name.split(':') as [string, string];
  return kind === 'IP' ? der('ipAddress', value.split('.').map(Number)) : der('dnsName', value);
}

function timeIn(ms: number): Buffer {
  const digits = new Date(Date.now() + ms).toISOString().replace(/\D/g, '');
  return der('utcTime', `${digits.slice(2, 14)}Z`);
}

function oid(name: keyof typeof OID): Buffer {
  return der('oid', Buffer.from(OID[name], 'hex'));
}

function sequence(...parts: Buffer[]): Buffer {
  return der('sequence', ...parts);
}

function der(tag: keyof typeof TAG, ...parts: (Buffer | number[] | string)[]): Buffer {
  const content = Buffer.concat(parts.map((part) => Buffer.from(part)));
  const { length } = content;
  const bytes = length < 0x100 ? [length] : [length >> 8, length & 0xff];
  const header = length < 0x80 ? bytes : [0x80 + bytes.length, ...bytes];
  return Buffer.concat([Buffer.from([TAG[tag], ...header]), content]);
}
