import assert from 'node:assert/strict';
import { type CanActivate, type ExecutionContext, Injectable, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { RedisMessagingModule } from 'nestjs-redis-messaging';
import { RedisMessagingDashboardModule } from 'nestjs-redis-messaging/dashboard';

@Injectable()
class StaffGuard implements CanActivate {
  canActivate(context: ExecutionContext): boolean {
    return 'x-staff' in context.switchToHttp().getRequest<{ headers: object }>().headers;
  }
}

@Module({
  imports: [
    RedisMessagingModule.forRoot({ connection: process.env.REDIS_URL }),
    RedisMessagingDashboardModule.forRoot({ path: 'messaging', guards: [StaffGuard] }),
  ],
})
class WebModule {}

/** The dashboard needs an HTTP app, so it gets one of its own beside the workers. */
export async function checkDashboard(): Promise<void> {
  const app = await NestFactory.create(WebModule, { forceCloseConnections: true });
  try {
    await app.listen(0, '127.0.0.1');
    const base = `${await app.getUrl()}/messaging/`;
    const read = async (path: string): Promise<string> => {
      const response = await fetch(new URL(path, base), { headers: { 'x-staff': 'yes' } });
      assert.equal(response.status, 200, path);
      return response.text();
    };
    assert.equal((await fetch(base)).status, 403);
    const [, script] = /<script[^>]* src="([^"]+)"/.exec(await read('')) ?? [];
    assert.ok(script, 'The page names no script.');
    assert.notEqual(await read(script), '');
    assert.match(await read('?call=overview'), /fulfillment/);
  } finally {
    await app.close();
  }
}
