import {
  Injectable,
  type OnApplicationBootstrap,
  type OnApplicationShutdown,
} from '@nestjs/common';
import { Redis } from 'ioredis';

export function redisUrl(): string {
  const url = process.env.REDIS_URL;
  if (!url) throw new Error('Set REDIS_URL, or run `npm start`, which starts a server for you.');
  return url;
}

/** The shop's own state. It stands where your database would, and messaging doesn't use it. */
@Injectable()
export class Database extends Redis implements OnApplicationBootstrap, OnApplicationShutdown {
  constructor() {
    super(redisUrl(), {
      keyPrefix: 'shop:',
      lazyConnect: true,
      // In an outage a command fails at once, and is never sent later.
      enableOfflineQueue: false,
      maxRetriesPerRequest: 0,
      socketTimeout: 2000,
      retryStrategy: () => 100,
    });
    this.on('error', () => {}); // Messaging is on the same server, and logs each outage once.
  }

  /** `status` alone stays 'ready' for a moment after the socket has ended. */
  get isConnected(): boolean {
    return this.status === 'ready' && this.stream.writable;
  }

  onApplicationBootstrap(): Promise<void> {
    return this.connect();
  }

  onApplicationShutdown(): void {
    this.disconnect();
  }

  /** Stores `value` unless the key has one, and resolves to the one that it has then. */
  async setOnce(key: string, value: string): Promise<string> {
    return (await this.set(key, value, 'NX', 'GET')) ?? value;
  }
}
