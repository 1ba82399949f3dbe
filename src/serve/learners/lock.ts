/** A learner answers many requests at once, but learns alone. Requests are served in the order that they came. */
export class ReadWriteLock {
  private readonly readers = new Set<Promise<unknown>>();
  private lastWrite: Promise<unknown> = Promise.resolve();

  read<Result>(work: () => Promise<Result>): Promise<Result> {
    const result = this.lastWrite.then(work);
    const ended: Promise<unknown> = result.catch(() => {}).then(() => this.readers.delete(ended));
    this.readers.add(ended);
    return result;
  }

  write<Result>(work: () => Promise<Result>): Promise<Result> {
    const result = Promise.all([this.lastWrite, ...this.readers]).then(work);
    this.lastWrite = result.catch(() => {});
    return result;
  }
}
