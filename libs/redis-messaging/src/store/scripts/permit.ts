export { PERMIT } from '../../redis/scripts.generated.js';
export type { Grant } from '../fetch-replies.js';
export type Permits = readonly number[];
