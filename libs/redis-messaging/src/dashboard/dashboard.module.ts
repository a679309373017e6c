import {
  type CanActivate,
  type DynamicModule,
  Module,
  type NestModule,
  type Type,
} from '@nestjs/common';
import { HttpAdapterHost } from '@nestjs/core';
import { InstanceOption, Messaging, getMessagingToken } from '../nest/instances.js';
import {
  callable,
  checkObject,
  flag,
  invalidOption,
  listOf,
  mustBe,
  name,
  text,
} from '../options/checks.js';
import { type Guard, Mount } from './controller.js';
import { Dashboard } from './dashboard.js';
import type { Redact } from './redaction.js';

/** The options of `RedisMessagingDashboardModule.forRoot`. */
export interface RedisMessagingDashboardOptions extends InstanceOption {
  /** Where it is served, below the app's global prefix. */
  path: string;
  /** Each must admit a request, after the app's global guards. `'none'` adds no guard. */
  guards: readonly (Type<CanActivate> | CanActivate)[] | 'none';
  /** Refuses every action. Default: `false`. */
  readOnly?: boolean;
  /** Runs on the server, and gives what may be shown of each value. Default: all of it, or nothing if the app has `encryption`. */
  redact?: Redact;
  /** Modules whose providers the guards inject. Default: none. */
  imports?: DynamicModule['imports'];
}

const WHERE = 'RedisMessagingDashboardModule.forRoot';
const CHECKS = {
  path: mountPath,
  guards: guardList,
  readOnly: flag,
  redact: callable,
  instance: name,
  imports: listOf((module) => module as Type),
} as const;

/** Serves the dashboard from an Express or Fastify app that imports `RedisMessagingModule`. */
@Module({})
export class RedisMessagingDashboardModule implements NestModule {
  constructor(
    private readonly mount: Mount,
    private readonly host: HttpAdapterHost,
  ) {}

  static forRoot(options: RedisMessagingDashboardOptions): DynamicModule {
    const { path, guards, readOnly, redact, imports, instance } = checkObject(
      CHECKS,
      options,
      WHERE,
    );
    if (path === undefined) throw invalidOption(`${WHERE}: "path" is required.`);
    if (!guards) throw unguarded();
    const mount = new Mount(path, guards);
    return {
      module: RedisMessagingDashboardModule,
      imports,
      controllers: [mount.controller],
      providers: [
        { provide: Mount, useValue: mount },
        {
          provide: Dashboard,
          useFactory: ({ admin, pubsub }: Messaging) =>
            new Dashboard({ admin, pubsub, readOnly, redact }),
          inject: [getMessagingToken(instance)],
        },
      ],
    };
  }

  /** Nest calls this once the platform is known, and before it reads the routes. */
  configure(): void {
    this.mount.declareRoutes(this.host.httpAdapter.getType());
  }
}

function mountPath(value: unknown, where: string): string {
  const path = text(value, where).trim();
  if (/^[\w.~@/-]*$/.test(path)) return path.split('/').filter(Boolean).join('/');
  throw mustBe("a plain path such as 'admin/messaging'", value, where);
}

function guardList(value: unknown, where: string): Guard[] {
  if (value === 'none') return [];
  if (!Array.isArray(value) || value.length === 0) throw unguarded();
  return listOf(guard)(value, where);
}

/** Nest passes over a guard that is none, which would leave the dashboard open. */
function guard(value: unknown, where: string): Guard {
  const { canActivate } = Object(
    typeof value === 'function' ? value.prototype : value,
  ) as Partial<CanActivate>;
  if (typeof canActivate === 'function') return value as Guard;
  throw mustBe('a guard class or instance, with a canActivate method', value, where);
}

function unguarded(): Error {
  return invalidOption(
    `${WHERE}: "guards" needs a list of at least one guard, because the dashboard shows payloads and can delete messages. If something else protects it, set guards: 'none'.`,
  );
}
