import { Command } from 'ioredis';

export type Argument = string | number | Buffer;

/**
 * A script call that shows none of its arguments. They hold payloads, and tracers, which redact
 * those of `XADD`, record those of `EVAL` whole.
 */
class ScriptCommand extends Command {
  readonly #encoded: string | Buffer;

  constructor(name: string, args: readonly Argument[]) {
    super(name, []);
    this.#encoded = encode(name, args);
  }

  override toWritable(): string | Buffer {
    return this.#encoded;
  }
}

export function commandOf(name: string, args: Argument[]): Command {
  return name.startsWith('eval') ? new ScriptCommand(name, args) : new Command(name, args);
}

/** A command in Redis's protocol. It stays text unless an argument is bytes. */
export function encode(name: string, args: readonly Argument[]): string | Buffer {
  const chunks: Buffer[] = [];
  let text = `*${args.length + 1}\r\n$${name.length}\r\n${name}\r\n`;
  for (const arg of args) {
    if (typeof arg === 'object') {
      chunks.push(Buffer.from(`${text}$${arg.length}\r\n`), arg);
      text = '\r\n';
    } else {
      const value = String(arg);
      text += `$${Buffer.byteLength(value)}\r\n${value}\r\n`;
    }
  }
  return chunks.length === 0 ? text : Buffer.concat([...chunks, Buffer.from(text)]);
}
