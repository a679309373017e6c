// An ES module app with a CommonJS library. It runs as it is, and as a bundle.
import { NestFactory } from '@nestjs/core';
import { RedisMessagingModule } from 'nestjs-redis-messaging';
import { Mailer } from './library.cjs';

async function bootstrap() {
  const app = await NestFactory.createApplicationContext({
    module: class App {},
    imports: [RedisMessagingModule.forRoot({ connection: process.env.REDIS_URL })],
    providers: [Mailer],
  });
  await app.get(Mailer).streams.add('mail', 'hello');
  await app.close();
  console.log('Every check passed.');
}

void bootstrap();
