// What passes between the controller and the process that runs a user's module.

/** `cause` indexes the controller's error, where a tool threw it and the module didn't catch it. */
export type Reply<Value = unknown> = { value: Value } | { fault: string; cause?: number | undefined };

/** How long a module that holds things open is given to close them. */
export const FAREWELL_SECONDS = 5;

export interface ModuleSide {
  /** `loaded` are the local files that the module has loaded since the reply before. */
  call(name: string, args: unknown[]): Promise<Reply & { loaded: string[] }>;
}

export interface ControllerSide {
  use(tool: string, args: unknown[]): Promise<Reply>;
  /** A heartbeat: the module is still at work, and has come this far. */
  progress(done: number): void;
}
