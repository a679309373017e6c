// The built package. Its own name resolves only inside the root's package, which this is not.
export * from '../../../dist/esm/index.js';
export * from '../../../dist/esm/postgres/index.js';
