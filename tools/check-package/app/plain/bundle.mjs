// Bundles mixed.mjs with each bundler. Only Nest's own optional packages are left out.
// The bundlers don't read tsconfig.json, whose "paths" are only for types.
import { resolve } from 'node:path';
import { promisify } from 'node:util';
import { build } from 'esbuild';
import webpack from 'webpack';

const ENTRY = resolve('plain/mixed.mjs');
const NEST_OPTIONAL = ['@nestjs/microservices', '@nestjs/websockets', '@nestjs/platform-express'];

await build({
  entryPoints: [ENTRY],
  outfile: 'bundles/esbuild.cjs',
  bundle: true,
  platform: 'node',
  tsconfigRaw: {},
  external: NEST_OPTIONAL,
  logLevel: 'error',
});

const stats = await promisify(webpack)({
  entry: ENTRY,
  output: { path: resolve('bundles'), filename: 'webpack.cjs', asyncChunks: false },
  mode: 'none',
  target: 'node',
  resolve: { tsconfig: false },
  externalsType: 'commonjs',
  externals: [new RegExp(`^(${NEST_OPTIONAL.join('|')})`)],
});
if (stats.hasErrors()) throw new Error(stats.toString('errors-only'));
