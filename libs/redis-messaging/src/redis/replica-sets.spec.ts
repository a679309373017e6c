import { expect, test } from '@jest/globals';
import {
  hasOnlyMigrated,
  hasUnexplainedBacklog,
  parseReplicaSet,
  ReplicaSets,
} from './replica-sets.js';

const set = (online, inSync = online, id = 'a') => ({ id, online, inSync, departures: 0 });

function decide(areExpected = false) {
  const warnings = [];
  return { sets: new ReplicaSets(5000, areExpected, (reason) => warnings.push(reason)), warnings };
}

test('a replica that is still syncing is not online, and a silent one is not in sync', () => {
  const info = [
    'role:master',
    'connected_slaves:3',
    'slave0:ip=10.0.0.2,port=6379,state=online,offset=90,lag=1',
    'slave1:ip=10.0.0.3,port=6379,state=wait_bgsave,offset=0,lag=0',
    'slave2:ip=10.0.0.4,port=6379,state=online,offset=10,lag=14',
    'master_replid:abc123',
    'master_replid2:000',
    'repl_backlog_active:1',
    'sync_full:4',
    'sync_partial_ok:1',
  ].join('\r\n');
  expect(parseReplicaSet(info)).toEqual({
    id: 'abc123',
    formerId: '000',
    hasReplicated: true,
    online: 2,
    inSync: 1,
    departures: 2,
  });
});

/** What Redis 8.8 says in the middle of an atomic slot migration, on a source with no replica. */
const MIGRATING = [
  'role:master',
  'connected_slaves:2',
  'master_replid:2dd4',
  'master_replid2:0000',
  'repl_backlog_active:1',
  'sync_full:0',
  'sync_partial_ok:0',
].join('\r\n');
const SYNCSLOTS = 'cmdstat_cluster|syncslots:calls=10,usec=45441\r\n';

test.each([
  ['a migration', true, MIGRATING],
  ['a promotion', false, MIGRATING.replace('replid2:0000', 'replid2:c8be')],
  ['a replica that has left', false, MIGRATING.replace('sync_full:0', 'sync_full:1')],
  ['no backlog', false, MIGRATING.replace('active:1', 'active:0')],
])('after %s, the backlog is unexplained: %s', (_, isUnexplained, info) => {
  expect(hasUnexplainedBacklog(parseReplicaSet(info))).toBe(isUnexplained);
});

test('a backlog is put down to a migration only if one has run and no replica has spoken', () => {
  const stats = [SYNCSLOTS, `${SYNCSLOTS}cmdstat_replconf:calls=3,usec=9\r\n`, ''];
  expect(stats.map(hasOnlyMigrated)).toEqual([true, false, false]);
});

test("a migration's links don't change the count of departures", () => {
  const after = MIGRATING.replace('sync_full:0', 'sync_full:3');
  const infos = [after, after.replace('slaves:2', 'slaves:0')];
  expect(infos.map((info) => parseReplicaSet(info).departures)).toEqual([3, 3]);
});

test('writes wait for each replica in sync, and for a lone one that hangs', () => {
  const { sets } = decide();
  expect([set(2), set(2, 1), set(2, 0)].map((each) => sets.neededFor(each, 0))).toEqual([2, 1, 1]);
});

test('a replica that has left is waited for until the grace is over, then told of once', () => {
  const { sets, warnings } = decide();
  sets.neededFor(set(1), 0);
  expect([60_000, 64_999, 65_000, 70_000].map((now) => sets.neededFor(set(0), now))).toEqual([
    1, 1, 0, 0,
  ]);
  expect(warnings).toHaveLength(1);
});

test('a promoted replica takes writes at once', () => {
  const { sets, warnings } = decide();
  sets.neededFor(set(1), 0);
  expect(sets.neededFor({ ...set(0, 0, 'b'), formerId: 'a', hasReplicated: true }, 1)).toBe(0);
  expect(warnings).toHaveLength(1);
});

test('a primary that is first seen after its replica has left gets the grace too', () => {
  const { sets } = decide();
  const left = { ...set(0), formerId: '000', hasReplicated: true };
  expect([0, 4999, 5000].map((now) => sets.neededFor(left, now))).toEqual([1, 1, 0]);
});

test.each([
  [false, 0],
  [true, 1],
])('with no replica ever, and replicas expected: %s, there are %i warnings', (expected, count) => {
  const { sets, warnings } = decide(expected);
  for (const id of ['a', 'b', 'a']) expect(sets.neededFor(set(0, 0, id), 0)).toBe(0);
  expect(warnings).toHaveLength(count);
});

test('a replica is watched for from the first sign that the primary has had one', () => {
  const { sets } = decide();
  sets.neededFor({ ...set(0), hasReplicated: false });
  expect(sets.isReplicaLikely).toBe(false);
  sets.neededFor({ ...set(0), hasReplicated: true });
  expect(sets.isReplicaLikely).toBe(true);
});

test.each([
  ['the only replica', [1, 0], 0, [1, 1, 0]],
  ['one of two', [2, 1], 1, [2, 2, 1]],
  ['one that is back', [1, 1], 1, [1, 1, 1]],
  ['a backup tool, on a lone server', [0, 0], 0, [0, 0, 0]],
])('what came and left between two counts: %s', (_, [first, second], online, needed) => {
  const { sets } = decide();
  sets.neededFor(set(first), 0);
  for (const now of [1000, 6000]) sets.neededFor(set(second), now);
  const later = { ...set(online), departures: 1 };
  expect([9000, 13_999, 14_000].map((now) => sets.neededFor(later, now))).toEqual(needed);
});

test('a replica that fails to sync, and was never online, holds up no busy process', () => {
  const { sets } = decide(true);
  const counts = [0, 1, 2].map((n) => sets.neededFor({ ...set(0), departures: n }, 10 * n));
  expect(counts).toEqual([0, 0, 0]);
});

test('a replica that leaves again unseen gets a grace of its own', () => {
  const { sets } = decide();
  sets.neededFor(set(1), 0);
  sets.neededFor({ ...set(0), departures: 1 }, 1000);
  expect(sets.neededFor({ ...set(0), departures: 2 }, 60_000)).toBe(1);
});

test.each([
  [0, 30_000, 0],
  [1, 1000, 0],
  [1, 30_000, 1],
])('a promoted primary with %i departures, %i ms on, needs %i', (departures, now, needed) => {
  const { sets } = decide();
  sets.neededFor(set(1), 0);
  const promoted = { ...set(0, 0, 'b'), formerId: 'a', hasReplicated: true, departures };
  expect(sets.neededFor(promoted, now)).toBe(needed);
});
