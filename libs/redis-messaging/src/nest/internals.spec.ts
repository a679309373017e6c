// Each test pins one thing that internals.ts needs of Nest. None of them needs Redis.
import { PassThrough } from 'node:stream';
import { expect, jest, test } from '@jest/globals';
import { Controller, Global, Module } from '@nestjs/common';
import { ROUTE_ARGS_METADATA } from '@nestjs/common/constants.js';
import { LazyModuleLoader, ModulesContainer, NestFactory, repl } from '@nestjs/core';
import { Ctx, MessagePattern, NestMicroservice, Payload, Server } from '@nestjs/microservices';
import { RpcExceptionsHandler } from '@nestjs/microservices/exceptions/rpc-exceptions-handler.js';
import {
  aroundLazyLoads,
  boot,
  eagerModules,
  isInRepl,
  missingMethods,
  PARAMETER_SOURCES,
  rootModule,
  watchApps,
  watchRpcErrors,
} from './internals.js';

const QUIET = { logger: false, abortOnError: false } as const;

/** A module that notes its hooks in `log`. */
function moduleOf(metadata = {}, log = [], name = 'app') {
  @Module(metadata)
  class Noting {
    onApplicationBootstrap() {
      log.push(`${name} boots`);
    }
    onModuleDestroy() {
      log.push(`${name} ends`);
    }
  }
  return Noting;
}

class IdleServer extends Server {
  constructor(private readonly log = []) {
    super();
  }
  listen(done) {
    done();
  }
  close() {
    this.log.push('server closes');
  }
  on() {}
  unwrap(): any {}
}

test("a module's distance orders its hooks, ahead of global modules too", async () => {
  const log = [];
  const [last, global, first] = ['last', 'global', 'first'].map((name) => moduleOf({}, log, name));
  Global()(global);
  const order = {
    provide: 'order',
    inject: [ModulesContainer],
    useFactory: (modules) => [boot('first', first, modules), boot('last', last, modules)],
  };
  const root = moduleOf({ imports: [last, global, first], providers: [order] }, log);
  await (await NestFactory.createApplicationContext(root, QUIET)).close();

  expect(log).toEqual([
    ...['first', 'global', 'app', 'last'].map((name) => `${name} boots`),
    ...['last', 'app', 'global', 'first'].map((name) => `${name} ends`),
  ]);
});

test('the root module is second in the container, and leads to no lazy module', async () => {
  const [eager, lazy] = [moduleOf(), moduleOf()];
  const root = moduleOf({ imports: [eager] });
  const app = await NestFactory.createApplicationContext(root, QUIET);
  await app.get(LazyModuleLoader).load(() => lazy);
  const modules = app.get(ModulesContainer);
  const types = [...eagerModules(modules)].map(({ metatype }) => metatype);

  expect(rootModule(modules).metatype).toBe(root);
  expect([root, eager, lazy].map((type) => types.includes(type))).toEqual([true, true, false]);
});

test('modules share one lazy loader, so one patch sees every load', async () => {
  const loaders = [];
  const injecting = () => {
    const useFactory = (loader) => loaders.push(loader);
    return moduleOf({ providers: [{ provide: 'loader', inject: [LazyModuleLoader], useFactory }] });
  };
  const root = moduleOf({ imports: [injecting(), injecting()] });
  await NestFactory.createApplicationContext(root, QUIET);
  let seen;
  aroundLazyLoads(loaders[0], async (loading) => (seen = await loading));

  expect(await loaders[1].load(() => moduleOf())).toBe(seen);
});

test("the REPL is told by its logger, while the app's providers are made", async () => {
  const seen = [];
  const root = moduleOf({
    providers: [{ provide: 'look', useFactory: () => seen.push(isInRepl()) }],
  });
  await NestFactory.createApplicationContext(root, QUIET);
  const banner = jest.spyOn(process.stdout, 'write').mockReturnValue(true);
  const server = await repl(root, { input: new PassThrough(), output: new PassThrough() });
  banner.mockRestore();
  server.close();

  expect(seen).toEqual([false, true]);
});

test('@Payload() and @Ctx() record the numbers that the module looks for', () => {
  class Host {
    handle(@Payload() _payload, @Ctx() _context) {}
  }
  const recorded = Object.keys(Reflect.getMetadata(ROUTE_ARGS_METADATA, Host, 'handle'));
  const sources = recorded
    .map((key) => key.split(':'))
    .map(([n, at]) => [at, PARAMETER_SOURCES[n]]);

  expect(Object.fromEntries(sources)).toEqual({ 0: 'payload', 1: 'context' });
});

let watched = [];
const firstOfEach = () => [...new Set(watched)];
watchApps(NestMicroservice, () => ({
  addServer: (server) => void watched.push(server),
  start: async () => void watched.push('start'),
  stop: async () => void watched.push('stop'),
}));

test('a microservice gives its server, starts after the boot hooks and stops first', async () => {
  const strategy = new IdleServer((watched = []));
  const app = await NestFactory.createMicroservice(moduleOf({}, watched), { ...QUIET, strategy });
  await app.listen();
  await app.close();

  expect(firstOfEach().filter((each) => each !== strategy)).toEqual([
    'app boots',
    'start',
    'stop',
    'server closes',
    'app ends',
  ]);
  expect(watched).toContain(strategy);
  expect([...missingMethods]).toEqual([]);
});

test('an app starts a server that is connected late, and stops before the destroy hooks', async () => {
  const app = await NestFactory.create(moduleOf({}, (watched = [])), QUIET);
  await app.init();
  watched.length = 0;
  const strategy = new IdleServer();
  app.connectMicroservice({ strategy });
  await app.close();

  expect(firstOfEach()).toEqual(['start', strategy, 'stop', 'app ends']);
});

test("a hybrid app's microservice stops nothing when the app closes it", async () => {
  const app = await NestFactory.create(moduleOf(), QUIET);
  app.connectMicroservice({ strategy: new IdleServer() });
  await app.init();
  watched = [];
  await app.close();

  expect(watched).toEqual(['stop']);
});

test("a handler's own error is seen with its context, before the filters", async () => {
  const [error, context, seen] = [new Error('Declined'), {}, []];
  @Controller()
  class Failing {
    @MessagePattern('charge')
    charge() {
      throw error;
    }
  }
  watchRpcErrors(RpcExceptionsHandler, (...args) => seen.push(...args));
  const strategy = new IdleServer();
  const root = moduleOf({ controllers: [Failing] });
  const app = await NestFactory.createMicroservice(root, { ...QUIET, strategy });
  await app.listen();
  await strategy.getHandlerByPattern('charge')('order', context);
  await app.close();

  expect(seen).toEqual([error, context]);
});
