import { expect } from '@jest/globals';
import { Controller } from '@nestjs/common';
import { Ctx, EventPattern, MessagePattern } from '@nestjs/microservices';
import { RedisStreamsClient, RedisStreamsServer } from 'nestjs-redis-messaging/microservices';
import { lastValueFrom } from 'rxjs';
import { compile } from '../support/app.js';
import { decline } from '../support/handlers.js';
import { GROUP } from '../support/scenario.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';

const scenario = scenarios();

scenario(
  "a pattern's handler takes version and onExhausted, and a failed request is undone",
  async (t) => {
    const undone: string[] = [];
    async function fail(context) {
      const { step, version } = context.getMessage();
      await step('charge', () => version, {
        undo: (is) => undone.push(`${context.getChannel()} ${is}`),
      });
      decline();
    }
    @Controller()
    class Payments {
      @EventPattern('kept')
      kept(@Ctx() context) {
        return fail(context);
      }

      @EventPattern('undone')
      undone(@Ctx() context) {
        return fail(context);
      }

      @MessagePattern('asked')
      asked(@Ctx() context) {
        return fail(context);
      }
    }
    const shared = { connection: t.connection, prefix: `${t.id}:` };
    const strategy = new RedisStreamsServer({
      ...shared,
      group: GROUP,
      defaults: { retries: 0, version: 2 },
      overrides: [{ stream: 'events:undone', version: 3, onExhausted: 'undo' }],
    });
    const app = (await compile({ controllers: [Payments] })).createNestMicroservice({ strategy });
    t.defer(() => app.close());
    await app.listen();
    const client = new RedisStreamsClient(shared);
    t.defer(() => client.close());

    for (const pattern of ['kept', 'undone']) client.emit(pattern, 1);
    await expect(lastValueFrom(client.send('asked', 1))).rejects.toEqual({
      status: 'error',
      message: 'Internal server error',
    });

    const letterOf = (pattern) =>
      until(async () => (await strategy.unwrap().admin.deadLetters(`events:${pattern}`))[0]);
    expect(await letterOf('kept')).toMatchObject({ notUndone: ['charge'] });
    expect(await letterOf('undone')).toMatchObject({ undone: ['charge'] });
    await until(() => undone.length === 2);
    expect(undone.sort()).toEqual(['asked 2', 'undone 3']);
  },
);
