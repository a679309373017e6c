const { Inject } = require('@nestjs/common');
const { RedisStreams } = require('nestjs-redis-messaging');

/** A provider from a library that is published as CommonJS. */
class Mailer {
  constructor(streams) {
    this.streams = streams;
  }
}
Inject(RedisStreams)(Mailer, undefined, 0);

exports.Mailer = Mailer;
