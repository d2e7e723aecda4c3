// What the fragments in the manual take for granted.
#include <rdma/rsocket.h>
#include <sys/mman.h>

#include "weir/verbs.h"
#include "weir/world.h"

extern std::uint64_t seed;
extern weir::World world;
void serve(weir::Stack& stack);
void ask(weir::Stack& stack);

extern int s;
extern void* buffer;
extern const void* data;
extern std::size_t size;
