import type { DynamicModule, Provider } from '@nestjs/common';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import type { RedisMessagingOptions } from 'nestjs-redis-messaging';
import { type Redact, RedisMessagingDashboardModule } from 'nestjs-redis-messaging/dashboard';
import { type App, compile } from '../support/app.js';
import type { Scenario } from '../support/scenario.js';

export interface ServeOptions {
  module?: Partial<RedisMessagingOptions>;
  imports?: DynamicModule[];
  readOnly?: boolean;
  redact?: Redact;
}

/** Starts an app with a dashboard, and gives the address of its page. */
export async function serveDashboard(
  t: Scenario,
  providers: Provider[],
  { module = {}, imports = [], readOnly = false, redact }: ServeOptions = {},
): Promise<{ app: App; url: string }> {
  const dashboard = RedisMessagingDashboardModule.forRoot({
    path: 'ops',
    guards: 'none',
    readOnly,
    redact,
  });
  const compiled = await compile({ imports: [t.module(module), ...imports, dashboard], providers });
  const nest = compiled.createNestApplication(new FastifyAdapter()).setGlobalPrefix('v1');
  const app = await t.start(nest);
  await nest.listen(0, '127.0.0.1');
  return { app, url: `${await nest.getUrl()}/v1/ops` };
}
