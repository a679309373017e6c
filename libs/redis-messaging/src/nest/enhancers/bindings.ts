import {
  type CanActivate,
  type ExceptionFilter,
  type NestInterceptor,
  type PipeTransform,
  type Type,
  ValidationPipe,
} from '@nestjs/common';
import {
  EXCEPTION_FILTERS_METADATA,
  GUARDS_METADATA,
  INTERCEPTORS_METADATA,
  PIPES_METADATA,
} from '@nestjs/common/constants.js';
import { invalidOption } from '../../options/checks.js';
import { type Parameter, parametersOf } from './parameters.js';
import type { Provided, RunScope } from './scope.js';
import { Binding } from './shared.js';
import type { Site } from './site.js';

/** A handler's enhancers: the module's, then those of its class, then those of its method. */
export interface Enhancers {
  readonly guards: readonly CanActivate[];
  readonly interceptors: readonly NestInterceptor[];
  readonly pipes: readonly PipeTransform[];
  readonly filters: readonly ExceptionFilter[];
  /** Each parameter, with every pipe that its value goes through. */
  readonly parameters: readonly (readonly [Parameter, readonly PipeTransform[]])[];
}

/** What `@UseGuards` and its kin put on a handler. The app's global enhancers are never read. */
export class Bindings {
  private readonly guards: Binding[];
  private readonly interceptors: Binding[];
  private readonly pipes: Binding[];
  private readonly filters: Binding[];
  private readonly parameters: (readonly [Parameter, Binding[]])[];

  constructor(private readonly site: Site) {
    const { shared, kind } = site;
    this.guards = [...shared.guards, ...this.read(GUARDS_METADATA)];
    this.interceptors = [...shared.interceptors, ...this.read(INTERCEPTORS_METADATA)];
    this.filters = [...shared.filters, ...this.read(EXCEPTION_FILTERS_METADATA)];
    // Shared pipes may be the very reason for a letter, and must not keep it from its handler.
    const pipes = this.read(PIPES_METADATA, kind !== 'dead-letter');
    this.pipes = kind === 'dead-letter' ? pipes : [...shared.pipes, ...pipes];
    if (kind === 'batch' || kind === 'dead-letter')
      this.refuseBlindValidation(pipes.length > 0 ? pipes : this.pipes);
    this.parameters = parametersOf(site).map((each) => [each, this.pipesOf(each)]);
  }

  get isEmpty(): boolean {
    return [this.guards, this.interceptors, this.pipes, this.filters].flat().length === 0;
  }

  async resolve(scope: RunScope): Promise<Enhancers> {
    const guards = await instancesOf<CanActivate>(this.guards, scope);
    const interceptors = await instancesOf<NestInterceptor>(this.interceptors, scope);
    const pipes = await instancesOf<PipeTransform>(this.pipes, scope);
    const filters = await instancesOf<ExceptionFilter>(this.filters, scope);
    const parameters: [Parameter, PipeTransform[]][] = [];
    for (const [parameter, own] of this.parameters) {
      const shared = this.sharesPipes(parameter) ? pipes : [];
      const rest = own.length > 0 ? await instancesOf<PipeTransform>(own, scope) : [];
      parameters.push([parameter, [...shared, ...rest]]);
    }
    return { guards, interceptors, pipes, filters, parameters };
  }

  /** In a batch or a letter, the handler's pipes get the payloads inside, and no parameter. */
  private sharesPipes({ source }: Parameter): boolean {
    return source !== 'context' && this.site.kind !== 'batch' && this.site.kind !== 'dead-letter';
  }

  private pipesOf(parameter: Parameter): Binding[] {
    const isPiped =
      parameter.pipes.length > 0 || (this.sharesPipes(parameter) && this.pipes.length > 0);
    if ('schema' in parameter.metadata && !isPiped) {
      throw invalidOption(
        `${this.site.label}: parameter ${parameter.index + 1} has a schema, but no pipe checks it, since global pipes don't apply. Add StandardSchemaValidationPipe to it.`,
      );
    }
    return parameter.pipes.map((pipe) => this.bind(pipe));
  }

  private read(key: string, withClass: boolean = true): Binding[] {
    const { metadataTarget, method } = this.site;
    const ofClass: object[] =
      (withClass && Reflect.getMetadata(key, metadataTarget.constructor)) || [];
    return [...ofClass, ...boundTo(metadataTarget, method, key)].map((enhancer) =>
      this.bind(enhancer),
    );
  }

  private bind(enhancer: object): Binding {
    return typeof enhancer === 'function' ? this.find(enhancer as Type) : { instance: enhancer };
  }

  /** Nest itself skips an enhancer that it never made, which would leave a handler unguarded. */
  private find(type: Type): Provided {
    const { module } = this.site.host!;
    const wrapper = module.injectables.get(type) ?? module.providers.get(type);
    if (wrapper) return { module, wrapper };
    throw invalidOption(
      `${this.site.label}: Nest has made no ${type.name} for it. Add ${type.name} to the providers of ${module.name}.`,
    );
  }

  /** The class of a payload inside an array or a letter is erased, so the pipe would pass anything. */
  private refuseBlindValidation(pipes: readonly Binding[]): void {
    for (const binding of pipes) {
      const { instance } = 'wrapper' in binding ? binding.wrapper : binding;
      if (!(instance instanceof ValidationPipe) || Reflect.get(instance, 'expectedType')) continue;
      throw invalidOption(
        `${this.site.label}: ValidationPipe can't see the payload's class in a ${this.site.kind} handler. Name it, as in new ValidationPipe({ expectedType: OrderDto }).`,
      );
    }
  }
}

/** An override inherits the handler's declaration, so it inherits the enhancers that go with it. */
function boundTo(owner: object | null, method: string | symbol, key: string): object[] {
  if (!owner) return [];
  const own: unknown = Object.getOwnPropertyDescriptor(owner, method)?.value;
  const bound: object[] | undefined =
    typeof own === 'function' ? Reflect.getMetadata(key, own) : undefined;
  return bound ?? boundTo(Object.getPrototypeOf(owner), method, key);
}

async function instancesOf<T>(bindings: readonly Binding[], scope: RunScope): Promise<T[]> {
  const instances: T[] = [];
  for (const binding of bindings) {
    instances.push(
      'wrapper' in binding ? await scope.resolve<T>(binding) : (binding.instance as T),
    );
  }
  return instances;
}
