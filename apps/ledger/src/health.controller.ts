import { Controller, Get } from '@nestjs/common';
import { HealthCheck, type HealthCheckResult, HealthCheckService } from '@nestjs/terminus';
import { RedisMessagingHealth } from 'nestjs-redis-messaging';

@Controller('health')
export class HealthController {
  constructor(
    private readonly health: HealthCheckService,
    private readonly messaging: RedisMessagingHealth,
  ) {}

  /** 503 while a server is out of reach, or a message is stuck in the outbox. */
  @Get()
  @HealthCheck()
  check(): Promise<HealthCheckResult> {
    return this.health.check([
      () => this.messaging.check('messaging', { outbox: { maxAge: '1m', maxSetAside: 0 } }),
    ]);
  }
}
