import { once } from 'node:events';
import { type AddressInfo, createServer } from 'node:net';

export function readPort(setting: string | undefined): number {
  const text = setting?.trim() || '3000';
  if (/^\d+$/.test(text) && Number(text) <= 65_535) return Number(text);
  throw new Error(`PORT is ${JSON.stringify(setting)}. Set it to a number from 0 to 65535.`);
}

/** Resolves to the port, or for 0 to a free one. */
export async function checkFree(port: number, command: string): Promise<number> {
  const probe = createServer().listen(port, '127.0.0.1');
  await once(probe, 'listening').catch(({ code }: NodeJS.ErrnoException) => {
    throw new Error(`Port ${port} is not free (${code}). Choose another: PORT=3001 ${command}`);
  });
  const address = probe.address() as AddressInfo;
  await once(probe.close(), 'close');
  return address.port;
}
