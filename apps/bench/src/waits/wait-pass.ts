import type { Redis } from 'ioredis';
import type { Setup } from '../contenders/contender.js';

export interface WaitPass {
  redis: Redis;
  setup: Setup;
}
