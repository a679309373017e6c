import {
  type CallHandler,
  type CanActivate,
  Catch,
  type ExceptionFilter,
  type ExecutionContext,
  Inject,
  Injectable,
  type NestInterceptor,
  Scope,
  UseFilters,
  UseGuards,
  UseInterceptors,
  UsePipes,
  ValidationPipe,
} from '@nestjs/common';
import { REQUEST } from '@nestjs/core';
import { IsInt } from 'class-validator';
import { MessageContext, StreamHandler } from 'nestjs-redis-messaging';
import { type Observable, Subject, tap } from 'rxjs';

class RefundDto {
  @IsInt() amount!: number;
}

@Injectable()
export class Audit {
  readonly lines = new Subject<string>();
}

@Injectable({ scope: Scope.REQUEST })
export class Tenant {
  readonly name: string | undefined;

  constructor(@Inject(REQUEST) ctx: MessageContext) {
    this.name = ctx.headers.tenant;
  }
}

@Injectable()
class HasTenant implements CanActivate {
  constructor(private readonly tenant: Tenant) {}

  canActivate(): boolean {
    return this.tenant.name !== undefined;
  }
}

@Injectable()
class AuditResult implements NestInterceptor {
  constructor(private readonly audit: Audit) {}

  intercept(_call: ExecutionContext, next: CallHandler<string>): Observable<string> {
    return next.handle().pipe(tap((result) => this.audit.lines.next(result)));
  }
}

@Catch()
class AuditFailure implements ExceptionFilter {
  constructor(private readonly audit: Audit) {}

  catch(error: Error): void {
    this.audit.lines.next(error.name);
  }
}

@Injectable()
@UseGuards(HasTenant)
@UseFilters(AuditFailure)
export class Refunds {
  constructor(private readonly tenant: Tenant) {}

  @StreamHandler('refunds', { group: 'billing' })
  @UseInterceptors(AuditResult)
  @UsePipes(ValidationPipe)
  refund(refund: RefundDto): string {
    return `${refund.amount} to ${this.tenant.name}`;
  }
}
