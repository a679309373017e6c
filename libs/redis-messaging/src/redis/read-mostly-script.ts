import { Script } from './script.js';

/**
 * A script that has a useful answer even where it can write nothing. With its shebang, Redis refuses
 * it whole under `MISCONF` and `NOREPLICAS`, and `plain` then runs, up to its first write. The
 * shebang goes first because it is what makes a demoted primary answer `READONLY`.
 */
export class ReadMostlyScript extends Script {
  readonly plain: Script;

  constructor(source: string) {
    super(source);
    this.plain = new Script(source.replace(/^#!.*/, ''));
  }
}
