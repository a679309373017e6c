import { Injectable } from '@nestjs/common';
import {
  Broadcast,
  BroadcastContext,
  MessageContext,
  RedisPubSub,
  StreamHandler,
} from 'nestjs-redis-messaging';
import { Subject } from 'rxjs';
import { Orders, UserEvents } from './contracts.js';

@Injectable()
export class Fulfillment {
  readonly heard = new Subject<unknown>();

  constructor(private readonly pubsub: RedisPubSub) {}

  @StreamHandler(Orders, { group: 'fulfillment' })
  async fulfill(order: { userId: string }, ctx: MessageContext): Promise<void> {
    await this.pubsub.publish(UserEvents.for(order), { shipped: ctx.id });
  }

  @Broadcast(UserEvents)
  onUserEvent(event: { shipped: string }, ctx: BroadcastContext): void {
    this.heard.next([ctx.params.userId, event.shipped]);
  }
}
