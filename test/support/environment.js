import { AsyncLocalStorage } from 'node:async_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import { TestEnvironment } from 'jest-environment-node';
import Runtime from 'jest-runtime';

const HANDLES = ['TCPSocketWrap', 'TCPServerWrap', 'ProcessWrap', 'Timeout'];
const CLOSE_TIMEOUT_MS = 5_000;

/**
 * Before Node 24, a storage that was used stays in a list of the process until it is disabled. Each
 * spec loads its own, and every promise of each later spec would pay for all of them.
 */
const storages = new Set();
for (const name of ['run', 'enterWith']) {
  const method = AsyncLocalStorage.prototype[name];
  AsyncLocalStorage.prototype[name] = function (...args) {
    storages.add(this);
    return method.apply(this, args);
  };
}

// Jest refuses `import()` once a test has ended, though the tests beside it still run.
Runtime.prototype.leaveTestCode = () => {};

/** Fails a spec that leaves a handle open, and disables each `AsyncLocalStorage` that it used. */
export default class Environment extends TestEnvironment {
  #handlesBefore = process.getActiveResourcesInfo();

  async handleTestEvent({ name }, state) {
    if (name !== 'run_finish') return;
    const deadline = Date.now() + CLOSE_TIMEOUT_MS;
    while (this.#leftOpen().length > 0 && Date.now() < deadline) await sleep(15);
    const kinds = this.#leftOpen();
    if (kinds.length > 0)
      state.unhandledErrors.push(new Error(`The spec left a handle open: ${kinds.join(', ')}.`));
  }

  async teardown() {
    await super.teardown();
    for (const storage of storages) storage.disable();
    storages.clear();
  }

  #leftOpen() {
    const now = process.getActiveResourcesInfo();
    const countIn = (handles, kind) => handles.filter((handle) => handle === kind).length;
    return HANDLES.filter((kind) => countIn(now, kind) > countIn(this.#handlesBefore, kind));
  }
}
