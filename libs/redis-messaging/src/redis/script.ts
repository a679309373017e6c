import { createHash } from 'node:crypto';

/** A Lua script. Redis runs it as one atomic step, but never rolls it back. */
export class Script<KeyName extends string = string> {
  private knownSha: string | undefined;

  /** @param keyNames The keys that its files declare, in the order of `KEYS`. */
  constructor(
    readonly source: string,
    readonly keyNames: readonly KeyName[] = [],
  ) {}

  /** Worked out on first use. Until then, the script shares the text of its modules with the others. */
  get sha(): string {
    return (this.knownSha ??= createHash('sha1').update(this.source).digest('hex'));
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
