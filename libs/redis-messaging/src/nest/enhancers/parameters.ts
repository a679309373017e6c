import type { ArgumentMetadata, ExecutionContext, Type } from '@nestjs/common';
import { ROUTE_ARGS_METADATA } from '@nestjs/common/constants.js';
import { invalidOption } from '../../options/checks.js';
import { PARAMETER_SOURCES } from '../internals.js';
import type { Site } from './site.js';

/** What a parameter decorator has recorded. `schema` comes with Nest 12. */
interface Recorded {
  readonly index: number;
  readonly data?: unknown;
  readonly pipes?: readonly (object | undefined)[];
  readonly schema?: unknown;
  readonly factory?: (data: unknown, call: ExecutionContext) => unknown;
}

/** One argument of a handler. */
export interface Parameter {
  readonly index: number;
  readonly source: 'payload' | 'context' | 'custom';
  /** Its own pipes, as classes or instances. */
  readonly pipes: readonly object[];
  /** What a pipe is told of it. */
  readonly metadata: ArgumentMetadata;
  readonly read: (call: ExecutionContext) => unknown;
}

export function hasParameterDecorators(site: Site): boolean {
  return recordsOf(site).length > 0;
}

/** Parameters with no decorator get the payload, then the context, unless a decorator has taken it. */
export function parametersOf(site: Site): Parameter[] {
  const parameters = recordsOf(site).map(([key, record]) =>
    parameterOf(site, sourceOf(site, key, record), record),
  );
  for (const source of ['payload', 'context'] as const) {
    if (parameters.some((each) => each.source === source)) continue;
    let index = 0;
    while (parameters.some((each) => each.index === index)) index++;
    parameters.push(parameterOf(site, source, { index }));
  }
  return parameters.toSorted((a, b) => a.index - b.index);
}

function recordsOf({ metadataTarget, method }: Site): [string, Recorded][] {
  return Object.entries(
    Reflect.getMetadata(ROUTE_ARGS_METADATA, metadataTarget.constructor, method) ?? {},
  );
}

function sourceOf({ label, kind }: Site, key: string, record: Recorded): Parameter['source'] {
  if (record.factory) return 'custom';
  const where = `${label}: parameter ${record.index + 1}`;
  const source = PARAMETER_SOURCES[key.split(':')[0]!];
  // `@Headers('name')` has the number of `@Ctx()`, which takes no name.
  if (!source || (source === 'context' && record.data !== undefined)) {
    throw invalidOption(
      `${where} has a decorator for another transport, such as @Req() or @Param(). A handler takes @Payload(), @Ctx() and those from createParamDecorator.`,
    );
  }
  if (source === 'context' && kind === 'batch') {
    throw invalidOption(
      `${where} has @Ctx(), but a batch has no context. Use each member's "ctx".`,
    );
  }
  const isChecked = record.pipes?.some(Boolean) || record.schema !== undefined;
  if (source === 'payload' && isChecked && (kind === 'batch' || kind === 'dead-letter')) {
    throw invalidOption(
      `${where} has a pipe or a schema, which would not see the payload in a ${kind} handler. Put the pipe in @UsePipes.`,
    );
  }
  return source;
}

function parameterOf(site: Site, source: Parameter['source'], record: Recorded): Parameter {
  const { index, data, pipes = [], schema } = record;
  const types: Type[] =
    Reflect.getMetadata('design:paramtypes', site.metadataTarget, site.method) ?? [];
  return {
    index,
    source,
    pipes: pipes.filter((pipe): pipe is object => Boolean(pipe)),
    metadata: {
      type: source === 'payload' ? 'body' : 'custom',
      metatype: types[index],
      data,
      ...(schema !== undefined && { schema }),
    } as ArgumentMetadata,
    read: readerOf(source, record),
  };
}

function readerOf(source: Parameter['source'], { data, factory }: Recorded): Parameter['read'] {
  if (factory) return (call) => factory(data, call);
  if (source === 'context') return (call) => call.getArgByIndex(1);
  if (typeof data !== 'string' || data === '') return (call) => call.getArgByIndex(0);
  return (call) => call.getArgByIndex<Record<string, unknown> | null>(0)?.[data];
}
