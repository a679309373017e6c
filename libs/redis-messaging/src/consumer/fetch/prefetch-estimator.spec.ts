import { expect, it } from '@jest/globals';
import { PrefetchEstimator } from './prefetch-estimator.js';

function measured({ concurrency = 1, runs = 1000, ms = 0.001, bytes = 200 }) {
  const pace = new PrefetchEstimator(concurrency);
  pace.noteArrival([{ bytes }] as any);
  for (let run = 0; run < runs; run++) pace.noteRun(ms);
  return pace.readAhead;
}

it('reads ahead by what it has seen, the handler time and the message size', () => {
  expect(measured({ runs: 0 })).toBe(0);
  expect(measured({ runs: 3 })).toBe(24);
  expect(measured({})).toBe(1000);
  expect(measured({ ms: 1000 })).toBe(0);
  expect(measured({ ms: 100, concurrency: 10 })).toBe(20);
  expect(measured({ bytes: 2 ** 20 })).toBe(4);
});
