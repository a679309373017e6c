import { randomInt } from 'node:crypto';
import { parseArgs } from 'node:util';
import type { Fault } from './faults/fault.js';
import { FAULTS } from './faults/index.js';
import type { FleetOptions } from './fleet.js';
import { TOPOLOGIES } from './topologies/index.js';

export interface Options extends FleetOptions {
  readonly seeds: number[];
  readonly faults: number;
  readonly kinds: readonly Fault[];
  readonly topology: string;
  readonly keep: boolean;
  /** Whether it has every kind of fault, and enough messages to meet every situation. */
  readonly isFull: boolean;
}

const FULL_LOAD = 20_000;

export function readOptions(args: string[]): Options {
  const { values } = parseArgs({
    args,
    options: {
      seed: { type: 'string', default: String(randomInt(2 ** 31)) },
      messages: { type: 'string', default: String(FULL_LOAD) },
      faults: { type: 'string' },
      seconds: { type: 'string', default: '20' },
      workers: { type: 'string', default: '3' },
      producers: { type: 'string', default: '2' },
      only: { type: 'string' },
      topology: { type: 'string', default: 'single' },
      encrypt: { type: 'boolean', default: false },
      keep: { type: 'boolean', default: false },
    },
  });
  const topology = oneOf(Object.keys(TOPOLOGIES), values.topology, 'topology');
  const possible = FAULTS.filter(({ topologies }) => topologies?.includes(topology) ?? true);
  const names = possible.map(({ name }) => name);
  const chosen = values.only?.split(',').map((name) => oneOf(names, name, 'only')) ?? names;
  const kinds = FAULTS.filter(({ name }) => chosen.includes(name));
  const messages = wholeNumber(values.messages, 1, 'messages');
  const faults = wholeNumber(values.faults ?? String(kinds.length), 0, 'faults');
  return {
    seeds: values.seed.split(',').map((seed) => wholeNumber(seed, 0, 'seed')),
    messages,
    faults,
    seconds: wholeNumber(values.seconds, 1, 'seconds'),
    workers: wholeNumber(values.workers, 1, 'workers'),
    producers: wholeNumber(values.producers, 1, 'producers'),
    kinds,
    topology,
    encrypt: values.encrypt,
    keep: values.keep,
    isFull: Math.min(kinds.length, faults) === possible.length && messages >= FULL_LOAD,
  };
}

function wholeNumber(text: string, least: number, flag: string): number {
  const value = /^\s*\d[\d_,]*\s*$/.test(text) ? Number(text.replace(/[_,]/g, '')) : NaN;
  if (value >= least && value < 2 ** 31) return value;
  throw new Error(`--${flag} takes a whole number from ${least} to ${2 ** 31 - 1}, not "${text}".`);
}

function oneOf(names: string[], text: string, flag: string): string {
  const name = text.trim().toLowerCase();
  if (names.includes(name)) return name;
  throw new Error(`--${flag} doesn't know "${text}". It takes: ${names.join(', ')}.`);
}
