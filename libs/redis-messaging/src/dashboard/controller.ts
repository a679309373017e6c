import type { IncomingMessage, ServerResponse } from 'node:http';
import {
  All,
  type ArgumentsHost,
  type CanActivate,
  Catch,
  Controller,
  type ExceptionFilter,
  type Type,
  UseFilters,
  UseGuards,
  VERSION_NEUTRAL,
} from '@nestjs/common';
import { Dashboard } from './dashboard.js';

export type Guard = Type<CanActivate> | CanActivate;

type Routed = { params: { '*'?: string }; body?: unknown };
type Request = Routed & (IncomingMessage | { raw: IncomingMessage });
type Reply = ServerResponse | { raw: ServerResponse; hijack(): void };

/**
 * Thrown by the last guard, straight to the filter that answers. That is Nest's only way past the
 * app's interceptors and pipes, which could wrap, cache or time out a page or a live tail.
 */
class Admitted extends Error {}

const LAST_GUARD: CanActivate = {
  canActivate(): never {
    throw new Admitted();
  },
};

@Catch(Admitted)
class Serve implements ExceptionFilter {
  constructor(private readonly dashboard: Dashboard) {}

  catch(_: Admitted, host: ArgumentsHost): Promise<void> {
    const [request, reply] = host.getArgs<[Request, Reply]>();
    const { '*': rest = '' } = request.params;
    if ('hijack' in reply) reply.hijack();
    return this.dashboard.handle(
      'raw' in request ? request.raw : request,
      'hijack' in reply ? reply.raw : reply,
      `/${rest}`,
      request.body,
    );
  }
}

/** The controller of one dashboard. */
export class Mount {
  readonly controller: Type;

  constructor(
    private readonly path: string,
    guards: readonly Guard[],
  ) {
    @Controller({ path, version: VERSION_NEUTRAL })
    @UseGuards(...guards, LAST_GUARD)
    @UseFilters(Serve)
    class DashboardController {
      route(): void {}
    }
    this.controller = DashboardController;
  }

  /**
   * Only a wildcard gives Fastify the path with a trailing slash, and Express warns of that syntax.
   * At the root, it would take every request that the app has no route for.
   */
  declareRoutes(platform: string): void {
    const slash = platform === 'fastify' && this.path ? ['*'] : [];
    const { prototype } = this.controller;
    const route = Object.getOwnPropertyDescriptor(prototype, 'route')!;
    All(['', ...slash])(prototype, 'route', route);
  }
}
