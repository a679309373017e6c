import { PRELUDE } from './prelude.generated.js';

/** Puts lua/prelude.lua after the shebang of a script that the bundler didn't write. */
export function withWholeNumbers(lua: string): string {
  return lua.includes(PRELUDE) ? lua : lua.replace(/^(#!.*\n)?/, (shebang) => shebang + PRELUDE);
}
