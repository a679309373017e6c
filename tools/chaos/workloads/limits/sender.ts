import { Injectable } from '@nestjs/common';
import { RedisStreams } from '../../../../libs/redis-messaging/src/streams/redis-streams.js';
import { Pacer } from '../../app/pacer.js';
import { Assignment } from '../../app/protocol.js';
import { LedgerWriter } from '../../ledger.js';
import { noteWrite } from '../tasks/recording.js';
import { callOf, hasCall, LANE, LIMITED } from './plan.js';

@Injectable()
export class CallSender {
  constructor(ledger: LedgerWriter, streams: RedisStreams, { seed }: Assignment, pacer: Pacer) {
    pacer.senders.push(async (message) => {
      if (!hasCall(message)) return;
      const call = callOf(seed, message);
      const { key, priority } = call;
      await noteWrite(ledger, LIMITED, message, streams.add(LANE.stream, call, { key, priority }));
    });
  }
}
