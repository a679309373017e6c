import { Column, Entity, PrimaryColumn, PrimaryGeneratedColumn } from 'typeorm';

@Entity('accounts')
export class Account {
  @PrimaryColumn('text') id!: string;
  @Column('integer') balance!: number;
}

@Entity('transfers')
export class Transfer {
  @PrimaryColumn('text') id!: string;
  @Column('text') from!: string;
  @Column('text') to!: string;
  @Column('integer') amount!: number;
}

/** One side of a transfer. No constraint stops a second copy: that is left to the inbox. */
@Entity('entries')
export class Entry {
  @PrimaryGeneratedColumn() id!: number;
  @Column('text') transferId!: string;
  @Column('text') account!: string;
  @Column('integer') amount!: number;
}
