// The scopes and the summary for Python, through its stable C API. C++ extensions in the same
// process find the same engine.
#define Py_LIMITED_API 0x030A0000
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "idlescope/idlescope.hpp"

namespace {

using namespace idlescope;
using namespace idlescope::detail;

struct scope_object {
  PyObject base;
  PyObject* name;  ///< Null for the kind's default.
  region_kind kind;
  scope_tag tag;
  uint32_t thread;  ///< That opened it, or 0 if several have it open.
  int depth;
};

PyTypeObject* scope_type = nullptr;

scope_object& scope_of(PyObject* object) { return *reinterpret_cast<scope_object*>(object); }

/// Returns false with an exception set if the name cannot be read.
bool find_tag(scope_object& self) {
  Py_ssize_t size = 0;
  const char* text = self.name == nullptr ? kind_names[static_cast<size_t>(self.kind)]
                                          : PyUnicode_AsUTF8AndSize(self.name, &size);
  if (text != nullptr) {
    self.tag = run_time_tag(
        text, self.name == nullptr ? std::strlen(text) : static_cast<size_t>(size), self.kind);
    return true;
  }
  PyErr_Clear();  // A file name may hold lone surrogates.
  PyObject* bytes = PyUnicode_AsEncodedString(self.name, "utf-8", "replace");
  if (bytes == nullptr) return false;
  self.tag =
      run_time_tag(PyBytes_AsString(bytes), static_cast<size_t>(PyBytes_Size(bytes)), self.kind);
  Py_DECREF(bytes);
  return true;
}

PyObject* enter(PyObject* object, PyObject* /*none*/) {
  scope_object& self = scope_of(object);
  if (self.tag == 0 && !find_tag(self)) return nullptr;
  if (self.tag > no_tag) {
    const uint32_t thread = record_open(self.tag);
    self.thread = self.depth++ == 0 || thread == self.thread ? thread : 0;
  }
  return Py_NewRef(object);
}

PyObject* leave(PyObject* object, edge_action action) {
  scope_object& self = scope_of(object);
  if (self.depth > 0) {
    --self.depth;
    record_close(with_action(self.tag, action), self.thread != 0 ? self.thread : this_thread_id());
  }
  Py_RETURN_NONE;
}

PyObject* exit_method(PyObject* object, PyObject* const* /*exception*/, Py_ssize_t /*count*/) {
  return leave(object, edge_action::close);
}
PyObject* withdraw(PyObject* object, PyObject* /*none*/) {
  return leave(object, edge_action::withdraw);
}

PyObject* enter_for(PyObject* object, PyObject* other) {
  scope_object& self = scope_of(object);
  if (Py_TYPE(other) != scope_type)
    return PyErr_Format(PyExc_TypeError, "expected a scope, not %R", other);
  if (self.tag == 0 && !find_tag(self)) return nullptr;
  if (self.tag > no_tag && scope_of(other).depth > 0 && self.depth == 0) {
    self.thread = scope_of(other).thread;
    self.depth = 1;
    record_slowly(self.tag, self.thread);
  }
  Py_RETURN_NONE;
}

/// Generators and coroutines need wrappers of their own, which are easier to write in Python.
PyObject* decorate(region_kind kind, PyObject* name, PyObject* function) {
  PyObject* module = PyImport_ImportModule("idlescope._decorate");
  if (module == nullptr) return nullptr;
  PyObject* wrapped = PyObject_CallMethod(module, "decorate", "iOO", static_cast<int>(kind),
                                          name != nullptr ? name : Py_None, function);
  Py_DECREF(module);
  return wrapped;
}

PyObject* call_scope(PyObject* object, PyObject* arguments, PyObject* /*keywords*/) {
  PyObject* function = nullptr;
  if (PyArg_ParseTuple(arguments, "O:scope", &function) == 0) return nullptr;
  return decorate(scope_of(object).kind, scope_of(object).name, function);
}

void free_scope(PyObject* object) {
  Py_XDECREF(scope_of(object).name);
  PyObject_Free(object);
  Py_DECREF(reinterpret_cast<PyObject*>(scope_type));
}

template <region_kind Kind>
PyObject* make_scope(PyObject* /*module*/, PyObject* const* arguments, Py_ssize_t count,
                     PyObject* keywords) {
  if (keywords != nullptr && PyTuple_Size(keywords) > 0) {
    const bool is_name =
        PyUnicode_CompareWithASCIIString(PyTuple_GetItem(keywords, 0), "name") == 0;
    count += is_name ? PyTuple_Size(keywords) : 2;
  }
  if (count > 1) return PyErr_Format(PyExc_TypeError, "a scope takes one argument, its name");
  PyObject* name = count == 1 ? arguments[0] : nullptr;
  if (name != nullptr && Py_TYPE(name) != &PyUnicode_Type && PyUnicode_Check(name) == 0) {
    return PyCallable_Check(name) != 0
               ? decorate(Kind, nullptr, name)
               : PyErr_Format(PyExc_TypeError, "a scope's name is a str, not %R", name);
  }
  scope_object* self = PyObject_New(scope_object, scope_type);
  if (self == nullptr) return nullptr;
  Py_XINCREF(name);
  *self = {self->base, name, Kind, 0, 0, 0};
  return &self->base;
}

/// Lets other threads run while the engine waits.
template <class Work>
void without_gil(Work work) {
  PyThreadState* state = PyEval_SaveThread();
  work();
  PyEval_RestoreThread(state);
}

PyObject* start_function(PyObject* /*module*/, PyObject* /*none*/) {
  without_gil(start);
  Py_RETURN_NONE;
}

PyObject* finish_function(PyObject* /*module*/, PyObject* /*none*/) {
  without_gil(finish);
  Py_RETURN_NONE;
}

PyObject* remark(PyObject* /*module*/, PyObject* arguments) {
  const char* text = nullptr;
  int data_wait_is_unknown = 0;
  if (PyArg_ParseTuple(arguments, "s|p", &text, &data_wait_is_unknown) == 0) return nullptr;
  find_engine()->remark(text, data_wait_is_unknown != 0);
  Py_RETURN_NONE;
}

// A summary crosses into Python in a capsule, with its text and its JSON.

constexpr const char* capsule_name = "idlescope.summary";

PyObject* to_python(summary run) {
  const std::string text = to_text(run);
  const std::string json = to_json(run);
  PyObject* capsule = PyCapsule_New(new summary(std::move(run)), capsule_name, [](PyObject* own) {
    delete static_cast<summary*>(PyCapsule_GetPointer(own, capsule_name));
  });
  return Py_BuildValue("Nss", capsule, text.c_str(), json.c_str());
}

PyObject* snapshot_function(PyObject* /*module*/, PyObject* /*none*/) {
  summary run;
  without_gil([&] { run = snapshot(); });
  return to_python(std::move(run));
}

PyObject* since(PyObject* /*module*/, PyObject* arguments) {
  PyObject* capsules[2] = {};
  if (PyArg_ParseTuple(arguments, "OO", &capsules[0], &capsules[1]) == 0) return nullptr;
  const auto* later = static_cast<summary*>(PyCapsule_GetPointer(capsules[0], capsule_name));
  const auto* earlier = later != nullptr
                            ? static_cast<summary*>(PyCapsule_GetPointer(capsules[1], capsule_name))
                            : nullptr;
  if (earlier == nullptr) return nullptr;
  if (earlier->start_ns + earlier->wall_ns > later->start_ns + later->wall_ns)
    return PyErr_Format(PyExc_ValueError,
                        "since() takes an earlier snapshot, and this one is later");
  return to_python(later->since(*earlier));
}

template <class Function>
PyCFunction as_method(Function* function) noexcept {
  return reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(function));
}

PyMethodDef scope_methods[] = {
    {"__enter__", enter, METH_NOARGS, nullptr},
    {"__exit__", as_method(exit_method), METH_FASTCALL, nullptr},
    {"_withdraw", withdraw, METH_NOARGS, "Leaves the step or fetch of a pass that found the end."},
    {"_enter_for", enter_for, METH_O,
     "Enters on the thread of another scope, which must be waiting."},
    {}};

constexpr int by_keyword = METH_FASTCALL | METH_KEYWORDS;
PyMethodDef functions[] = {
    {"scope", as_method(make_scope<region_kind::region>), by_keyword,
     "A region, as a context manager or a decorator."},
    {"step", as_method(make_scope<region_kind::step>), by_keyword, "One iteration of the loop."},
    {"data", as_method(make_scope<region_kind::data>), by_keyword,
     "The loop's own thread gets its next input."},
    {"rest", as_method(make_scope<region_kind::rest>), by_keyword, "Idle on purpose."},
    {"start", start_function, METH_NOARGS, "Attaches now. Otherwise the first scope does."},
    {"finish", finish_function, METH_NOARGS,
     "Waits for the GPU's last records and reports now. Otherwise exit does."},
    {"remark", remark, METH_VARARGS, nullptr},
    {"snapshot", snapshot_function, METH_NOARGS, nullptr},
    {"since", since, METH_VARARGS, nullptr},
    {}};

}  // namespace

PyMODINIT_FUNC
PyInit__native() {  // NOLINT(readability-identifier-naming, bugprone-reserved-identifier)
  static PyModuleDef definition{PyModuleDef_HEAD_INIT,
                                "idlescope._native",
                                nullptr,
                                -1,
                                functions,
                                nullptr,
                                nullptr,
                                nullptr,
                                nullptr};
  PyType_Slot slots[] = {{Py_tp_methods, scope_methods},
                         {Py_tp_call, reinterpret_cast<void*>(call_scope)},
                         {Py_tp_dealloc, reinterpret_cast<void*>(free_scope)},
                         {}};
  PyType_Spec specification{"idlescope.Scope", sizeof(scope_object), 0,
                            Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
  PyObject* type = PyType_FromSpec(&specification);
  PyObject* module = type != nullptr ? PyModule_Create(&definition) : nullptr;
  if (module == nullptr || PyModule_AddObjectRef(module, "Scope", type) != 0) return nullptr;
  scope_type = reinterpret_cast<PyTypeObject*>(type);
  // After Ctrl-C, Python kills itself without running the C library's exit handlers.
  Py_AtExit([] { find_engine()->finish(true); });
  return module;
}
