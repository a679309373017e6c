import { defineSignal } from '../../../libs/redis-messaging/src/contracts/signal-contract.js';
import { defineStream } from '../../../libs/redis-messaging/src/contracts/stream-contract.js';
import { UnrecoverableError } from '../../../libs/redis-messaging/src/errors.js';
import type { MessageContext } from '../../../libs/redis-messaging/src/workflow/message-context.js';
import type { Choice, Referee } from './referee.js';
import type { Call, ChildNode, Node, StepNode, WaitNode } from './scenarios.js';

export const Orders = defineStream('orders');
export const Answered = defineSignal(Orders, 'answered');
export const STEP_TIMEOUT_MS = 450;

export type Path = readonly Choice[];

/** What a handler calls, besides its `ctx`. */
export interface Services {
  /** Unset once the process has died. */
  readonly referee: Referee | undefined;
  act(step: StepNode, key: string, path: Path, isInner: boolean): Promise<string>;
  undo(call: StepNode | ChildNode, key: string): Promise<void>;
  read(read: { ms: number[] }): Promise<void>;
  expectChild(child: ChildNode, path: Path): void;
  expectSignal(wait: WaitNode): void;
}

/** One run of a program. Each method takes the choices that led to it, and resolves to those so far. */
export class Handler {
  constructor(
    private readonly ctx: MessageContext,
    private readonly services: Services,
    private readonly isNew: () => boolean,
  ) {}

  async run(program: Node[], bugAt: number | undefined) {
    await this.sequence(program.slice(0, bugAt), []);
    if (bugAt !== undefined) throw new TypeError('A bug.');
  }

  private async sequence(nodes: Node[], path: Path): Promise<Path> {
    for (const node of nodes) path = await this.node(node, path);
    return path;
  }

  private async node(node: Node, path: Path): Promise<Path> {
    switch (node.kind) {
      case 'try':
        return this.sequence(node.body, path).then(
          (after) => [...after, { at: node.name, outcome: 'worked' }],
          (error) => this.sequence(node.fallback, [...path, choiceOf(node.name, error)]),
        );
      case 'unless signalled': {
        const outcome = String(await this.call(node.wait, path));
        const next = [...path, { at: node.wait.name, outcome, mayReopen: true }];
        return outcome === 'signal' ? next : this.sequence(node.body, next);
      }
      case 'race': {
        const { call, next } = await Promise.race(
          node.arms.map((arm) => this.call(arm.call, path).then(() => arm)),
        );
        return this.sequence(next, [
          ...path,
          { at: node.name, outcome: call.name, mayReopen: true },
        ]);
      }
      case 'all':
        return (await Promise.all(node.branches.map((each) => this.sequence(each, path)))).flat();
      case 'allSettled':
        await Promise.allSettled(node.branches.map((each) => this.sequence(each, path)));
        return path;
      case 'read':
        return this.services.read(node).then(() => path);
      case 'change':
        return this.sequence(this.isNew() ? node.after : node.before, path);
      case 'cancel':
        this.services.referee?.deciders.add('handler');
        return this.ctx.cancel('Not wanted.');
      default:
        if (!('name' in node)) throw new UnrecoverableError('Given up.');
        return this.call(node, path).then(() => path);
    }
  }

  private async call(call: Call, path: Path, isInner = false): Promise<unknown> {
    this.services.referee?.reaches(call.name);
    const value = await this.start(call, path, isInner).catch((error: unknown) => {
      if (call.kind === 'step' && call.isLooped) return this.start(call, path, isInner);
      throw error;
    });
    this.services.referee?.gets(call.name, value);
    return value;
  }

  private start(call: Call, path: Path, isInner: boolean): Promise<unknown> {
    const { ctx, services } = this;
    const { name, ms } = call;
    if (call.kind === 'wait') {
      if (call.signalAt === undefined) return ctx.sleep(name, ms);
      services.expectSignal(call);
      return ctx.waitFor(name, Answered.for(name), { timeout: ms });
    }
    const undo =
      call.undoFailures === undefined
        ? undefined
        : (_result: unknown, key: string) => services.undo(call, key);
    if (call.kind === 'child') {
      services.expectChild(call, path);
      return ctx.child(name, 'children', 1, { group: 'workers', undo });
    }
    const action = async (key: string) => {
      if (call.inner && undo) services.referee?.nests(call.inner.name, key);
      const inner = () => this.call(call.inner!, path, true);
      const answer = services.act(call, key, path, isInner);
      const [value] = await Promise.all([
        answer,
        call.inner && (call.isInnerLate ? answer.then(inner) : inner()),
      ]);
      return value;
    };
    const timeout = call.hasTimeout && STEP_TIMEOUT_MS;
    return ctx.step(name, action, { undo, timeout, retries: call.retries }).catch((error) => {
      throw Object.assign(error, { step: name });
    });
  }
}

function choiceOf(at: string, error: Error & { step?: string; code?: string }): Choice {
  const { name, message, code, step } = error;
  return { at, outcome: `${name} ${code} ${message}`, caught: step, mayReopen: !step };
}
