import { compareTransports } from '../../tools/check-package/app/src/microservice/compare.js';
import { scenarios } from '../support/suite.js';

// `npm run check:package` runs the same comparison on Nest 11 and 12.
scenarios().ownServer(
  "one app gives the same results on Nest's Redis transport and on ours, which keeps its events",
  async (t) => compareTransports((await t.server()).url),
);
