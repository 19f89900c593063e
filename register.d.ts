// Importing this module calls `protectRequests()`.
declare const nothing: Record<string, never>;
export = nothing;
