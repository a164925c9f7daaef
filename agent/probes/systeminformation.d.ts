// The library types only its index, which would bundle all of it, network probes included.
declare module "systeminformation/lib/cpu.js" {
  export { cpu } from "systeminformation";
}
declare module "systeminformation/lib/filesystem.js" {
  export { blockDevices } from "systeminformation";
}
declare module "systeminformation/lib/system.js" {
  export { system } from "systeminformation";
}
