import { readFileSync } from 'node:fs';

/** Lua that defines `require` for some modules of the library's lua/, so that a test's script can call them. */
export function requiring(...names: string[]): string {
  const loaders = names.map((name) => {
    const text = readFileSync(`libs/redis-messaging/lua/${name.replaceAll('.', '/')}.lua`, 'utf8');
    return `loaded['${name}'] = (function()\n${text}end)()\n`;
  });
  return `local loaded = {}\nlocal function require(name) return loaded[name] end\n${loaders.join('')}`;
}
