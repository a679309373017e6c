// Joins each file of lua/scripts with the modules that it requires, and writes the results as
// TypeScript. So the library reads no file at run time, and works in an app's one-file bundle.
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { basename } from 'node:path';

const LUA = 'libs/redis-messaging/lua';
const SOURCE = 'libs/redis-messaging/src';
const HEADER = `// Written by tools/bundle-lua.js from ${LUA}. Don't edit it.`;
const SHEBANG = /^#!.*\n/;
const KEY_DECLARATION = /^local keys =\s*declare_keys\(([^)]*)\)/m;
/**
 * As in plain Lua, a module runs when it is first required. The modules are the branches of one
 * function, since Redis would make a closure for each function of its own, at every call.
 */
const BEFORE_MODULES = `local loaded, load_module = {}
local function require(name)
loaded[name] = loaded[name] or load_module(name)
return loaded[name]
end
function load_module(name)
`;

const captures = (text, pattern) => [...text.matchAll(pattern)].map(([, capture]) => capture);

function read(path) {
  const text = readFileSync(`${LUA}/${path}`, 'utf8');
  const code = text.replace(SHEBANG, '').replace(/^ *(--.*)?\n|^ +/gm, '');
  const table = /^return (\w+)\n(?![^])/m.exec(text)?.[1];
  return {
    path,
    name: path.replace(/\.lua$/, '').replace(/[\\/]/g, '.'),
    shebang: SHEBANG.exec(text)?.[0] ?? '',
    isReadMostly: /^-- @read-mostly$/m.test(text),
    code: code.replace(KEY_DECLARATION, ''),
    keys: captures(KEY_DECLARATION.exec(code)?.[1] ?? '', /'(\w+)'/g),
    requires: captures(code, /\brequire\('([\w.]+)'\)/g),
    table,
    members: captures(text, new RegExp(`^(?:function )?${table}\\.(\\w+)`, 'gm')),
    constants: [...text.matchAll(/^\w+\.([A-Z_]+) =\s*('[^'\\\n]*'|-?[\d *]+)$/gm)],
  };
}

const paths = readdirSync(LUA, { recursive: true }).filter((path) => path.endsWith('.lua'));
const files = new Map(
  paths
    .toSorted((a, b) => a.localeCompare(b))
    .map(read)
    .map((file) => [file.name, file]),
);
const scripts = [...files.values()].filter(({ name }) => name.startsWith('scripts.'));
const modules = [...files.values()].filter((file) => !scripts.includes(file));

/** The mistakes that luacheck can't see, since it reads one file at a time. */
function* problemsOf({ name, code, keys, requires, table }) {
  const membersUsed = (variable) =>
    captures(code, new RegExp(`(?<![\\w.'])${variable}\\.(\\w+)`, 'g'));
  for (const key of membersUsed('keys')) if (!keys.includes(key)) yield `declare the key ${key}`;
  for (const key of keys) if (!membersUsed('keys').includes(key)) yield `the key ${key} is unused`;
  for (const required of requires) if (!files.has(required)) yield `there is no module ${required}`;
  const imports = [...code.matchAll(/local (\w+) = require\('([\w.]+)'\)\n/g)];
  for (const [, variable, from] of table ? [...imports, ['', table, name]] : imports) {
    for (const member of membersUsed(variable))
      if (files.get(from)?.members.includes(member) === false) yield `${from} has no ${member}`;
  }
}

function modulesOf({ requires }, found = new Set()) {
  for (const module of requires.map((name) => files.get(name)))
    if (!found.has(module)) modulesOf(module, found.add(module));
  return [...found];
}

const variableOf = ({ name }) => name.replaceAll('.', '_');

function moduleText(module) {
  const lua = `if name == '${module.name}' then\n${module.code}end\n`;
  return `const ${variableOf(module)} = ${JSON.stringify(lua)};`;
}

function scriptText(script) {
  const used = modulesOf(script);
  // The stream routes the call. Only a queue has a list, so that goes last, and is nil for a stream.
  const declared = [script, ...used].flatMap((file) => file.keys);
  const keys = [...new Set(declared.length > 0 ? ['stream', ...declared] : [])];
  keys.sort((a, b) => Number(a === 'list') - Number(b === 'list'));
  const keyTable = `local keys = { ${keys.map((key, at) => `${key} = KEYS[${at + 1}]`).join(', ')} }\n`;
  const start = (keys.length > 0 ? keyTable : '') + (used.length > 0 ? BEFORE_MODULES : '');
  const end = (used.length > 0 ? 'end\n' : '') + script.code;
  const parts = [
    JSON.stringify(script.shebang),
    'PRELUDE',
    JSON.stringify(start),
    ...used.map(variableOf),
    JSON.stringify(end),
  ];
  const type = `Script<${keys.map((key) => `'${key}'`).join(' | ') || 'never'}>`;
  return `/** See lua/${script.path}. */
export const ${basename(script.path, '.lua').toUpperCase()}: ${type} = /* @__PURE__ */ new ${script.isReadMostly ? 'ReadMostlyScript' : 'Script'}(${parts.join(' + ')}, ${JSON.stringify(keys)});`;
}

function constantsText({ name, constants }) {
  const members = constants.map(([, member, value]) => `${member}: ${value}`);
  return `export const ${name.split('.').at(-1).toUpperCase()} = { ${members.join(', ')} } as const;`;
}

const problems = [...files.values()].flatMap((file) =>
  [...new Set(problemsOf(file))].map((problem) => `${LUA}/${file.path}: ${problem}`),
);
if (problems.length > 0) {
  console.error(problems.join('\n'));
  process.exit(1);
}

const write = (path, lines) =>
  writeFileSync(`${SOURCE}/${path}`, `${[HEADER, ...lines].join('\n')}\n`);
write('redis/prelude.generated.ts', [
  `export const PRELUDE: string = ${JSON.stringify(files.get('prelude').code)};`,
]);
write('redis/scripts.generated.ts', [
  `import { PRELUDE } from './prelude.generated.js';`,
  `import { ReadMostlyScript, Script } from './script.js';`,
  ...[...new Set(scripts.flatMap((script) => modulesOf(script)))].map(moduleText),
  ...scripts.map(scriptText),
]);
write(
  'wire/constants.generated.ts',
  modules.filter(({ constants }) => constants.length > 0).map(constantsText),
);
