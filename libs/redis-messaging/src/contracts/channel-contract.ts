import { checkObject, invalidOption, isObject, literal, mustBe, name } from '../options/checks.js';
import { ChannelTemplate } from './channel-template.js';
import { type Contract, CONTRACT_CHECKS, type ContractOptions, isContract } from './contract.js';
import type { Schema } from './schema.js';

/** The names between braces in a channel's template. */
export type ParamsOf<Template extends string> = string extends Template
  ? string
  : Template extends `${string}{${infer Param}}${infer Rest}`
    ? Param | ParamsOf<Rest>
    : never;

/** A channel, or with `Param`s a family of them, and the type of its messages. */
export interface ChannelContract<
  Input = unknown,
  Output = Input,
  Param extends string = never,
> extends Contract<'channel', Input, Output> {
  /** The parameters that are still to be filled in. Where their names aren't known, the call checks. */
  readonly params: string extends Param ? readonly never[] : readonly Param[];
  /** The one channel with these parameters. Each value stays text, whatever is in it. */
  for(params: Readonly<Record<Param, string | number>>): ChannelContract<Input, Output>;
}

/** A channel's contract, whether or not it has parameters. */
export type AnyChannel<Input, Output> = Contract<'channel', Input, Output>;

/** A channel's contract with no parameter left to fill in. */
export type OneChannel<Input, Output> = AnyChannel<Input, Output> & {
  readonly params: readonly never[];
};

/** Names a channel, such as `'user:{userId}:events'`, and types its messages. */
export function defineChannel<Input, Output, Template extends string>(
  template: Template,
  options: ContractOptions & { schema: Schema<Input, Output> },
): ChannelContract<Input, Output, ParamsOf<Template>>;
export function defineChannel<Payload = unknown, Template extends string = string>(
  template: Template,
  options?: ContractOptions<Payload>,
): ChannelContract<Payload, Payload, ParamsOf<Template>>;
export function defineChannel(text: string, options: object = {}): object {
  const template = templateOf(name(text, 'defineChannel: the name'));
  const checked = checkObject(CONTRACT_CHECKS, options, labelOf(text));
  const single = (channel: string): ChannelContract => {
    const contract: ChannelContract = {
      kind: 'channel',
      name: channel,
      ...checked,
      params: [],
      for: () => contract,
    };
    return contract;
  };
  return Object.freeze({
    ...single(text),
    params: template.params,
    for: (params: unknown) => single(template.fill(params)),
  });
}

export function templateOf(text: string): ChannelTemplate {
  return new ChannelTemplate(text, labelOf(text));
}

function labelOf(text: string): string {
  return `defineChannel(${JSON.stringify(text)})`;
}

/** The part of a channel's contract that the engine reads. */
export type CheckedChannel = AnyChannel<unknown, unknown> & { readonly params: readonly string[] };

/** A bare name is a contract with no options. */
export function channelContract(value: unknown, where: string): CheckedChannel {
  if (isContract(value, 'channel')) return value as CheckedChannel;
  if (isObject(value))
    throw mustBe("a channel's name, or a contract from defineChannel", value, where);
  return { kind: 'channel', name: literal(value, where), params: [] };
}

/** The same, where only one channel will do. */
export function oneChannel(value: unknown, where: string): CheckedChannel {
  const contract = channelContract(value, where);
  if (contract.params.length === 0) return contract;
  throw invalidOption(
    `${where} "${contract.name}" has parameters. Fill them in with .for({ ${contract.params.join(', ')} }).`,
  );
}
