import { isCiphertext } from '../encryption/ciphertext.js';
import { invalidMessage } from '../errors.js';
import { invalidOption } from '../options/checks.js';
import { differenceOf } from '../options/handler-options.js';
import { Delivery } from '../store/delivery.js';
import type { AnnouncedTypes } from '../store/records.js';
import { readLetter } from '../wire/dead-letter.js';
import { isJobOf, typeIn } from '../wire/entry.js';
import { excerpt } from '../wire/redact.js';
import { ACKNOWLEDGED, Outcome } from './execute/outcome.js';
import { DeclaredHandler, StreamHandlerDefinition } from './handler-definition.js';

const FORMAT = [
  'field',
  'format',
  'codec',
  'typeField',
  'defaultType',
  'ignoreOtherTypes',
  'result',
] as const;

/**
 * Joins a group's methods for a stream's types into one handler, so that messages with the same key
 * stay in order across types.
 */
export function joinByType(handlers: readonly DeclaredHandler[]): DeclaredHandler[] {
  const groups = new Map<unknown, DeclaredHandler[]>();
  for (const handler of handlers) {
    const { kind, source, group } = handler;
    // Some dead letters have no type, so a method for the whole contract may take the letters that
    // no other method takes.
    const isForType =
      kind === 'dead-letter' ? source.contract.schemas : source.contract.type && kind !== 'batch';
    const id = isForType ? JSON.stringify([source.keys.stream, group]) : handler;
    groups.set(id, [...(groups.get(id) ?? []), handler]);
  }
  return [...groups.values()].map((methods) => (methods.length > 1 ? join(methods) : methods[0]!));
}

/** What a handler tells the group's other processes of its types, if its stream has any. */
export function announcedTypesOf({ source }: StreamHandlerDefinition): AnnouncedTypes | undefined {
  const { schemas, knownTypes = [] } = source.contract;
  if (!schemas) return undefined;
  const ignored = [...knownTypes].filter((type) => !schemas.has(type));
  return { handled: [...schemas.keys()], ignored };
}

/** What a take needs to know of a handler's types. */
export interface HandledTypes {
  readonly field: string;
  readonly default: string | undefined;
  readonly handled: Readonly<Record<string, true>>;
}

export function handledTypesOf({ source }: StreamHandlerDefinition): HandledTypes | undefined {
  const { schemas, typeField, defaultType } = source.contract;
  if (!schemas) return undefined;
  const handled = Object.fromEntries(Array.from(schemas.keys(), (type) => [type, true] as const));
  return { field: typeField!, default: defaultType, handled };
}

/**
 * The outcome of a message whose type the handler has no method for, or `undefined` if it has a
 * method.
 */
export function outcomeOfOtherType(
  { kind, source, group }: StreamHandlerDefinition,
  delivery: Delivery,
): Outcome | undefined {
  const { schemas, knownTypes, ignoreOtherTypes, types: isWhole } = source.contract;
  const letter = kind === 'dead-letter' ? readLetter(delivery.fields) : undefined;
  if (!schemas || (letter && (isWhole || letter.group !== group))) return undefined;
  const type =
    letter?.reason === 'trimmed'
      ? undefined
      : typeIn(letter?.fields ?? delivery.fields, source.contract);
  if (type === undefined) return letter && ACKNOWLEDGED;
  if (schemas.has(type)) return undefined;
  if (!letter && isCiphertext(type)) {
    const error = invalidMessage(
      `The entry's type is encrypted. Give its sender's contract the stream's "types" and "typeField", or "encrypt: false".`,
    );
    return { next: 'dead-letter', reason: 'invalid', error };
  }

  const isUnknown = !letter && !ignoreOtherTypes && !knownTypes!.has(type);
  // To acknowledge any of these would drop work that the group is meant to do.
  const isOwed =
    isUnknown ||
    delivery.isRedriven ||
    delivery.journal !== '' ||
    delivery.failures + delivery.crashes > 0 ||
    isJobOf(group, delivery.fields);
  if (letter || !isOwed) return { next: 'pass-on', type, isUnknown, otherwise: ACKNOWLEDGED };
  const advice = isUnknown
    ? ' Add it to the contract\'s "types" and redrive, or set "ignoreOtherTypes".'
    : '';
  const error = invalidMessage(
    `The group has no method for the type ${JSON.stringify(excerpt(type, 100))}.${advice}`,
  );
  const otherwise = { next: 'dead-letter', reason: 'invalid', error } as const;
  return { next: 'pass-on', type, isUnknown, otherwise };
}

function join(methods: readonly DeclaredHandler[]): DeclaredHandler {
  for (const [index, method] of methods.entries()) {
    for (const earlier of methods.slice(0, index)) refuseDisagreement(earlier, method);
  }
  const first = methods[0]!;
  const calls = new Map(methods.map(({ source, call }) => [source.contract.type, call]));
  const types = methods.find(({ source }) => source.contract.types)?.source.contract.types;
  const schemas = new Map(methods.flatMap(({ source }) => [...source.contract.schemas!]));
  const knownTypes = new Set(methods.flatMap(({ source }) => [...source.contract.knownTypes!]));
  return {
    ...first,
    label: methods.map(({ label }) => label).join(' with '),
    source: {
      ...first.source,
      contract: {
        ...first.source.contract,
        type: undefined,
        schema: undefined,
        schemas,
        knownTypes,
        types,
      },
    },
    options: Object.assign({}, ...methods.map(({ options }) => options)),
    call: (input, context) => (calls.get(context!.type) ?? calls.get(undefined))!(input, context),
  };
}

function refuseDisagreement(a: DeclaredHandler, b: DeclaredHandler): void {
  const both = `${a.label} and ${b.label} handle "${a.source.keys.name}" in the group "${a.group}"`;
  if (a.source.contract.type === b.source.contract.type) {
    throw invalidOption(
      `${both}, both for the type "${a.source.contract.type ?? '*'}". Give each its own "group".`,
    );
  }
  const format = FORMAT.find((name) => a.source.contract[name] !== b.source.contract[name]);
  if (format)
    throw invalidOption(`${both}, with contracts that differ in "${format}". Use one contract.`);
  const option = differenceOf(a.options, b.options);
  if (option)
    throw invalidOption(
      `${both}, so they share their options, but they differ in "${option}". Set it on one of them.`,
    );
}
