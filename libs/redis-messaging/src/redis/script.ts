import { createHash } from 'node:crypto';

/** A Lua script. Redis runs it as one atomic step, but never rolls it back. */
export class Script<KeyName extends string = string> {
  readonly sha: string;

  /** @param keyNames The keys that its files declare, in the order of `KEYS`. */
  constructor(
    readonly source: string,
    readonly keyNames: readonly KeyName[] = [],
  ) {
    this.sha = createHash('sha1').update(source).digest('hex');
  }
}

/**
 * A script that has a useful answer even if it can write nothing. With its shebang, Redis refuses
 * it whole under `MISCONF` and `NOREPLICAS`, and `plain` then runs, up to its first write. The
 * shebang goes first because it is what makes a demoted primary answer `READONLY`.
 */
export class ReadMostlyScript<KeyName extends string = string> extends Script<KeyName> {
  readonly plain: Script = new Script(this.source.replace(/^#!.*/, ''));
}
