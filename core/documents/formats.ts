/** The formats that `-f` reads. */
export const formatNames = ["drover", "ankaios", "horizon", "compose", "balena", "kubernetes", "quadlet"] as const;
export type FormatName = (typeof formatNames)[number];
