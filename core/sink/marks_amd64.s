#include "textflag.h"

#define FILL(bytes, reg) \
	MOVQ       $bytes, AX; \
	MOVQ       AX, reg;    \
	PUNPCKLQDQ reg, reg

// MARK adds the controls among 16 bytes at offset(SI) to the mark in BX. Of
// the bytes up to 0x1F, it flips tab and LF off and DEL on.
#define MARK(offset) \
	MOVOU    offset(SI), X0; \
	MOVO     X0, X1;         \
	MOVO     X0, X2;         \
	MOVO     X0, X3;         \
	PMINUB   X4, X1;         \
	PCMPEQB  X0, X1;         \
	PCMPEQB  X5, X2;         \
	PCMPEQB  X6, X3;         \
	PCMPEQB  X7, X0;         \
	PXOR     X2, X1;         \
	PXOR     X3, X0;         \
	PXOR     X1, X0;         \
	PMOVMSKB X0, AX;         \
	SHLQ     $offset, AX;    \
	ORQ      AX, BX

// func markGroups(marks []uint64, p []byte) (union uint64)
TEXT ·markGroups(SB), NOSPLIT, $0-56
	MOVQ marks_base+0(FP), DI
	MOVQ marks_len+8(FP), CX
	MOVQ p_base+24(FP), SI
	XORQ DX, DX
	FILL(0x1F1F1F1F1F1F1F1F, X4)
	FILL(0x0909090909090909, X5)
	FILL(0x0A0A0A0A0A0A0A0A, X6)
	FILL(0x7F7F7F7F7F7F7F7F, X7)

group:
	DECQ CX
	JS   done
	XORQ BX, BX
	MARK(0)
	MARK(16)
	MARK(32)
	MARK(48)
	MOVQ BX, (DI)
	ORQ  BX, DX
	ADDQ $8, DI
	ADDQ $64, SI
	JMP  group

done:
	MOVQ DX, union+48(FP)
	RET
