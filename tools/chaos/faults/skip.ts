import { Engine } from '../../../libs/redis-messaging/src/engine.js';
import { checkModuleOptions } from '../../../libs/redis-messaging/src/options/module-options.js';
import { SEND_TIMEOUT, WAIT_TIMEOUT_MS } from '../timings.js';
import { cameTrue } from '../wait.js';
import { GROUP, type Reminder, STREAM, UNWANTED } from '../workloads/skips/plan.js';
import { cutsReply, type Fault, type Stage } from './fault.js';

const BACKLOG = 400;
const BULK_READ = new RegExp(`\\r\\nxreadgroup\\r\\n[^]*\\r\\n${STREAM}\\r\\n`);
/** Stands for the group among the parts that are busy. */
const MAILING = {};

let sent = 0;

/** An operator pauses a group and skips most of its backlog. Each worker then loses the reply to a read. */
export const SKIP: Fault = {
  name: 'skip',
  async inject(stage) {
    if (stage.busy.has(MAILING)) return false;
    stage.busy.add(MAILING);
    const { connection } = await stage.topology.openRoute();
    const operator = new Engine(checkModuleOptions({ connection, sendTimeout: SEND_TIMEOUT }));
    try {
      return await skipBacklog(operator, stage);
    } finally {
      await operator.close();
      stage.busy.delete(MAILING);
    }
  },
};

async function skipBacklog({ admin, streams }: Engine, { fleet }: Stage): Promise<boolean> {
  const target = { group: GROUP };
  await persist(() => admin.pause(STREAM, target));
  const backlog = Array.from({ length: BACKLOG }, (): Reminder => ({ message: sent++ }));
  const add = (reminder: Reminder): Promise<string> =>
    streams.add(STREAM, reminder, {
      key: reminder.message % 4 === 0 ? 'wanted' : UNWANTED,
      dedupeKey: reminder.message,
    });
  await persist(() => Promise.all(backlog.map(add)));
  await persist(() => admin.skip(STREAM, { ...target, key: UNWANTED, confirm: true }));
  await persist(() => admin.resume(STREAM, target));
  return cutsReply(
    fleet.alive('worker').flatMap(({ route }) => route.proxies),
    BULK_READ,
  );
}

/** Other faults may fail a call. Each of these is safe to repeat. */
async function persist(call: () => Promise<unknown>): Promise<void> {
  const succeeds = (): Promise<boolean> =>
    call().then(
      () => true,
      () => false,
    );
  if (!(await cameTrue(succeeds, WAIT_TIMEOUT_MS))) await call();
}
