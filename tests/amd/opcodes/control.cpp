// What steers a wavefront: branches, barriers and the mask of active lanes.
#include "../interpreter/code_object.h"
#include "table.h"

namespace amd {
namespace {

void branch_if(bool taken, Wave &wave, const Instruction &instruction) {
    if (taken)
        wave.next = instruction.target;
}

// Keeps the old EXEC in the destination.
template <class Formula>
void add_save_exec(Table &table, const std::string &name, Formula formula) {
    static const Formula kept = formula;
    table.special("s_" + name + "_saveexec_b64", [](Wave &wave, const Instruction &instruction) {
        const u64 exec = kept(read_uniform<u64>(wave, instruction.operands[1]), wave.exec());
        wave.set_pair(instruction.operands[0].number, wave.exec());
        wave.set_pair(EXEC, exec);
        wave.scc = exec != 0;
    });
}

u64 image_address(const Wave &wave) {
    return reinterpret_cast<u64>(wave.code->image.data());
}

// Kernels find their constants, and jump far, by adding to this.
void get_program_counter(Wave &wave, const Instruction &instruction) {
    wave.set_pair(instruction.operands[0].number, image_address(wave) + wave.next->address);
}

void set_program_counter(Wave &wave, const Instruction &instruction) {
    const u64 address = read_uniform<u64>(wave, instruction.operands[0]);
    wave.next = wave.code->instruction_at(address - image_address(wave));
}

} // namespace

void add_control(Table &table) {
    using I = const Instruction &;
    // Every instruction here is complete before the next starts.
    for (const char *wait : {"s_nop", "s_waitcnt"})
        table.special(wait, [](Wave &, I) {});
    table.special("s_barrier", [](Wave &w, I) { w.state = Wave::AT_BARRIER; });
    table.special("s_endpgm", [](Wave &w, I) { w.state = Wave::ENDED; });

    table.special("s_branch", [](Wave &w, I i) { branch_if(true, w, i); });
    table.special("s_cbranch_scc0", [](Wave &w, I i) { branch_if(!w.scc, w, i); });
    table.special("s_cbranch_scc1", [](Wave &w, I i) { branch_if(w.scc, w, i); });
    table.special("s_cbranch_vccz", [](Wave &w, I i) { branch_if(w.pair(VCC) == 0, w, i); });
    table.special("s_cbranch_vccnz", [](Wave &w, I i) { branch_if(w.pair(VCC) != 0, w, i); });
    table.special("s_cbranch_execz", [](Wave &w, I i) { branch_if(w.exec() == 0, w, i); });
    table.special("s_cbranch_execnz", [](Wave &w, I i) { branch_if(w.exec() != 0, w, i); });
    table.special("s_getpc_b64", get_program_counter);
    table.special("s_setpc_b64", set_program_counter);

    add_save_exec(table, "and", [](u64 a, u64 exec) { return a & exec; });
    add_save_exec(table, "or", [](u64 a, u64 exec) { return a | exec; });
    add_save_exec(table, "xor", [](u64 a, u64 exec) { return a ^ exec; });
    add_save_exec(table, "andn2", [](u64 a, u64 exec) { return a & ~exec; });
    add_save_exec(table, "orn2", [](u64 a, u64 exec) { return a | ~exec; });
}

} // namespace amd
