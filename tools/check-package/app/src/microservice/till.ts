// A microservice that knows only Nest. It runs unchanged on Nest's Redis transport and on ours.
import {
  type CallHandler,
  type CanActivate,
  Catch,
  Controller,
  type ExecutionContext,
  Inject,
  Injectable,
  Module,
  type NestInterceptor,
  ParseIntPipe,
  Scope,
  UseFilters,
  UseGuards,
  UseInterceptors,
} from '@nestjs/common';
import {
  CONTEXT,
  Ctx,
  EventPattern,
  MessagePattern,
  Payload,
  RedisContext,
  type RequestContext,
  RpcException,
  Transport,
} from '@nestjs/microservices';
import { concat, EMPTY, interval, map, type Observable, of, take, throwError } from 'rxjs';

@Injectable()
export class Journal {
  readonly lines: string[] = [];
}

@Injectable()
class StaffOnly implements CanActivate {
  canActivate(context: ExecutionContext): boolean {
    return context.switchToRpc().getData<{ isStaff?: boolean }>().isStaff === true;
  }
}

@Injectable()
class Wrap implements NestInterceptor {
  intercept(_context: ExecutionContext, next: CallHandler): Observable<unknown> {
    return next.handle().pipe(map((value: unknown) => ({ wrapped: value })));
  }
}

@Catch(RangeError)
class Forgive {
  catch(error: RangeError): Observable<string> {
    return of(`forgave ${error.message}`);
  }
}

@Controller()
class Till {
  constructor(private readonly journal: Journal) {}

  @MessagePattern('echo', Transport.REDIS)
  echo(data: unknown): unknown {
    return data;
  }

  @MessagePattern({ role: 'till', cmd: { name: 'sum' } })
  async sum(numbers: number[]): Promise<number> {
    return Promise.resolve(numbers.reduce((sum, number) => sum + number, 0));
  }

  @MessagePattern([7, 'odd} name '])
  channel(@Ctx() context: RedisContext): string {
    return context.getChannel();
  }

  @MessagePattern('nothing')
  nothing(kind: string): unknown {
    return { null: null, empty: EMPTY, gaps: of(1, null, 2) }[kind];
  }

  @MessagePattern('count')
  count(to: number): Observable<number> {
    return interval(5).pipe(take(to));
  }

  @MessagePattern('break')
  breakOff(): Observable<number> {
    const failure = throwError(() => new RpcException({ code: 42 }));
    return concat(of(1, 2), failure);
  }

  @MessagePattern('fail')
  fail(kind: string): never {
    throw kind === 'rpc' ? new RpcException('Declined') : new Error('A secret');
  }

  @MessagePattern('refund')
  @UseGuards(StaffOnly)
  @UseInterceptors(Wrap)
  @UseFilters(Forgive)
  refund(@Payload('cents', ParseIntPipe) cents: number): number {
    if (cents < 0) throw new RangeError('a debt');
    return cents;
  }

  @MessagePattern('note')
  note(text: string): void {
    this.journal.lines.push(`noted ${text}`);
  }

  @EventPattern('paid')
  book({ id }: { id: number }): void {
    this.journal.lines.push(`booked ${id}`);
  }

  @EventPattern('paid')
  thank({ id }: { id: number }): void {
    this.journal.lines.push(`thanked ${id}`);
  }
}

@Controller({ scope: Scope.REQUEST })
class Scoped {
  private calls = 0;

  constructor(@Inject(CONTEXT) private readonly request: RequestContext<string>) {}

  @MessagePattern('scoped')
  describe(): unknown {
    return [this.request.pattern, this.request.data, ++this.calls];
  }
}

@Module({ controllers: [Till, Scoped], providers: [Journal] })
export class TillModule {}
