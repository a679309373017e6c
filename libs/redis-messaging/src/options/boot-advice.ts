/** How a failed boot tells the user what to change. A module and the command line differ in that. */
export interface BootAdvice {
  /** Where the address and the password were given. */
  readonly place: string;
  /** What sets the time that a boot may take. */
  readonly timeout: string;
  readonly checkPrimaryName: string;
  readonly checkSentinelPassword: string;
  readonly giveAuthority: string;
  readonly giveClientCertificate: string;
  readonly useSentinel: string;
  readonly giveChannelPrefix: string;
  /** What accepts a server that can evict keys. */
  readonly allowEviction: string;
  useCluster(address: string): string;
  useSingleServer(address: string): string;
}

export function adviceFor(option: 'connection' | 'pubsubConnection'): BootAdvice {
  const place = `"${option}"`;
  return {
    place,
    timeout: '"bootTimeout"',
    checkPrimaryName: `Check "name" in ${place}.`,
    checkSentinelPassword: `Check "sentinelUsername" and "sentinelPassword" in ${place}.`,
    giveAuthority: `Give the certificate authority as "tls: { ca }" in ${place}.`,
    giveClientCertificate: `Give a client certificate as "tls: { cert, key }" in ${place}.`,
    useSentinel: `Give it as { sentinels: [{ host, port }], name: 'the primary' } in ${place}.`,
    giveChannelPrefix: `Set "channelPrefix" to text that only this deployment uses, such as 'staging:'. To keep the channels' names as they are, set it to your "prefix", or to '' if there is none.`,
    allowEviction: '"allowEviction: true"',
    useCluster: (address) => `Give it as { cluster: ['${address}'] } in ${place}.`,
    useSingleServer: (address) =>
      `"cluster" is set, but ${address} is a single server. Give its URL alone as ${place}.`,
  };
}
