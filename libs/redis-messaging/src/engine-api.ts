// What both the main entry point and `/client` export. Nothing here may lead to Nest.
export type { InStream, SearchOfAll, UpcomingInAll } from './admin/all-streams.js';
export type { ChannelStats } from './admin/channels.js';
export { ConfirmationRequiredError } from './admin/confirmation.js';
export type { DeadLetterCause, LetterFilter, LetterSelection } from './admin/dead-letter-store.js';
export { DeadLetter } from './wire/presented-letter.js';
export type { SeekResult } from './admin/group-move.js';
export type { PendingEntry } from './admin/pending-entries.js';
export type { GroupState } from './admin/group-state.js';
export type { GroupProgress, MessageDetails } from './admin/message-details.js';
export type { OpenWait, SignalName, TimelineStep } from './admin/timeline.js';
export type { MessageState, PendingState } from './admin/message-state.js';
export type { GroupOutcome } from './admin/outcomes.js';
export type { FoundMessage, SearchProgress, SearchResult } from './admin/search.js';
export type { AwaitedSignal, SentSignal } from './admin/signals.js';
export type { Totals, Triage } from './admin/triage.js';
export type { Upcoming, UpcomingMessage } from './admin/upcoming.js';
export type { KeyBacklogs } from './admin/waiting-messages.js';
export type {
  FindQuery,
  IdQuery,
  OffsetQuery,
  ScheduleQuery,
  SignalQuery,
  TriageQuery,
  WaitingQuery,
  ChannelQuery,
  DeadLetterQuery,
  DiscardOptions,
  GroupQuery,
  PageQuery,
  PendingQuery,
  RedriveOptions,
  RemoveGroupOptions,
  RetryNowQuery,
  SeekOptions,
  SkipQuery,
} from './admin/queries.js';
export { RedisMessagingAdmin } from './admin/redis-messaging-admin.js';
export type { ServerProblem, ServerReport } from './admin/server-checks.js';
export type {
  ConsumerStats,
  GroupDetails,
  GroupStats,
  StreamDetails,
  StreamStats,
} from './admin/stream-stats.js';
export { type ChannelContract, defineChannel } from './contracts/channel-contract.js';
export type { ContractOptions, SourceContractOptions } from './contracts/contract.js';
export { defineQueue, type QueueContract } from './contracts/queue-contract.js';
export {
  defineSignal,
  type Signal,
  type SignalContract,
  type SignalContractOptions,
} from './contracts/signal-contract.js';
export type { Schema } from './contracts/schema.js';
export {
  defineStream,
  type EventStreamContract,
  type EventStreamOptions,
  type StreamContract,
  type StreamContractOptions,
} from './contracts/stream-contract.js';
export {
  type ErrorCode,
  MissingKeyError,
  RedisMessagingError,
  SendError,
  type SendOutcome,
  StepFailedError,
  UnrecoverableError,
} from './errors.js';
export type { MessagingEvent } from './events.js';
export { JobFailedError } from './jobs/job-errors.js';
export type { Job, ResultOptions } from './jobs/job.js';
export type { JobFailureReason, JobState, JobStatus } from './wire/job.js';
export type { RequestOptions, SignalOptions, SubmitOptions } from './options/job-options.js';
export type {
  ClusterConnectionOptions,
  ConnectionOptions,
  ServerConnectionOptions,
} from './options/connection-options.js';
export type { Credentials } from './options/server-options.js';
export type { Duration } from './options/duration.js';
export type { EncryptionOptions } from './options/encryption-options.js';
export type { FollowOptions } from './options/follow-options.js';
export type {
  Backoff,
  BatchHandlerOptions,
  HandlerOptions,
  QueueHandlerOptions,
  StreamHandlerOptions,
} from './options/handler-options.js';
export type { HandlerOverride } from './options/module-options.js';
export type { Position } from './options/position.js';
export type {
  RepeatHandlerOptions,
  RepeatOptions,
  RepeatTiming,
} from './options/repeat-options.js';
export type { ReplayOptions } from './options/replay-options.js';
export type { RetentionOptions } from './options/retention-options.js';
export type { AddOptions, DebounceOptions, ScheduleOptions } from './options/write-options.js';
export { type ChannelMessage, type ObserveOptions, RedisPubSub } from './pubsub/redis-pubsub.js';
export type { Gap } from './pubsub/subscriptions.js';
export { RedisQueues } from './queues/redis-queues.js';
export type { RunningHandler } from './consumer/consumers.js';
export {
  type ChildOptions,
  MessageContext,
  type StepContext,
  type StepOptions,
  type WaitOptions,
} from './workflow/message-context.js';
export { RetryLaterError } from './consumer/execute/outcome.js';
export { RedisStreams } from './streams/redis-streams.js';
export type { Feed } from './streams/follow/feed.js';
export { UnreadableEntryError } from './streams/read-entry.js';
export { toAsyncIterator } from './streams/to-async-iterator.js';
export type { BreakerOptions } from './options/breaker-options.js';
export type { OwnId, OwnIdOptions } from './options/own-id.js';
export type { Priority, StreamEntry } from './wire/entry.js';
export type { Stored } from './wire/stored.js';
export { bytesCodec, type Codec, textCodec } from './wire/codec.js';
export type { DeadLetterReason } from './wire/dead-letter.js';
export type { Failure } from './wire/failure.js';
