// One function for each primitive. functions/ says what it computes, and lowering/calls.py how it is called.
#pragma once

#include "runtime.h"

namespace scatterfuncs::kernels {

void scatter_rows(Call& call);
void segment_rows(Call& call);
void softmax_rows(Call& call);
void segment_position(Call& call);
void merge_at(Call& call);
void number_rows(Call& call);
void sort_order(Call& call);
void group_elements(Call& call);
void sort_rows(Call& call);
void edit_in_place(Call& call);
void view_in_place(Call& call);

}  // namespace scatterfuncs::kernels
