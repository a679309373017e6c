/** The specs that drive a browser, start a sample app or the command line, or compile code. `npm test` leaves them to `npm run test:e2e`. */
const E2E =
  'test/(dashboard/(?!api)|cli/|client/bundle|recipes/bullmq|shop/|ledger/|types/|docs/examples|telemetry/builds)';
const OTHERS = { core: [E2E], e2e: [`^(?!.*${E2E})`] };

export default {
  roots: ['<rootDir>/libs', '<rootDir>/apps', '<rootDir>/tools', '<rootDir>/test'],
  // That suite has packages of its own, which Jest would otherwise index.
  modulePathIgnorePatterns: ['<rootDir>/tools/check-orms/'],
  testRegex: '\\.spec\\.ts$',
  testPathIgnorePatterns: ['/node_modules/', ...(OTHERS[process.env.TEST_SET] ?? [])],
  testTimeout: 30_000,
  maxConcurrency: 8,
  testEnvironment: '<rootDir>/test/support/environment.js',
  // A worker keeps every spec's modules, and Node needs over Jest's 500 ms to free them as it exits.
  // A handle that is left open fails its own spec.
  workerGracefulExitTimeout: 15_000,
  globalSetup: '<rootDir>/test/support/global-setup.js',
  extensionsToTreatAsEsm: ['.ts'],
  transform: { '\\.ts$': ['ts-jest', { useESM: true }] },
  moduleNameMapper: {
    '^nestjs-redis-messaging$': '<rootDir>/libs/redis-messaging/src/index.ts',
    '^nestjs-redis-messaging/asyncapi$': '<rootDir>/libs/redis-messaging/src/asyncapi/index.ts',
    '^nestjs-redis-messaging/client$': '<rootDir>/libs/redis-messaging/src/client/index.ts',
    '^nestjs-redis-messaging/dashboard$': '<rootDir>/libs/redis-messaging/src/dashboard/index.ts',
    '^nestjs-redis-messaging/microservices$':
      '<rootDir>/libs/redis-messaging/src/microservices/index.ts',
    '^nestjs-redis-messaging/postgres$': '<rootDir>/libs/redis-messaging/src/postgres/index.ts',
    '^nestjs-redis-messaging/testing$': '<rootDir>/libs/redis-messaging/src/testing/index.ts',
    // Fastify's middie calls require() on an ES module version, which Jest can't before Node 24.9.
    '^path-to-regexp$': '<rootDir>/node_modules/path-to-regexp/dist/index.js',
    '^(\\.{1,2}/.*)\\.js$': '$1',
  },
};
