import * as timers from 'node:timers';
import { jest } from '@jest/globals';
import { clock } from './clock.js';

// A spec must import this file before any file of the library, which then runs on the clock.
const { setTimeout, clearTimeout, setImmediate } = clock;
jest.unstable_mockModule('node:timers', () => ({
  ...timers,
  setTimeout,
  clearTimeout,
  setImmediate,
}));
jest.unstable_mockModule('node:perf_hooks', () => ({ performance: { now: () => clock.now } }));

export const { simulate } = await import('./life.js');
export const { isPastReturn } = await import('./stored-message.js');
export { scenarios } from './scenarios.js';
