export { createAsyncApiDocument } from './create-document.js';
export type {
  AsyncApiChannel,
  AsyncApiDocument,
  AsyncApiMessage,
  AsyncApiOperation,
} from './document.js';
export type { AsyncApiOptions } from './options.js';
